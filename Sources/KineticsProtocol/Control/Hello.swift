import FoundationEssentials
import KineticsModel

package enum Product {
    package static let version: String = "0.2.0"
    package static let protocolVersion: Int = 1
    /// The built-in authentication delegate.
    package static let agentID: String = "org.appkinetics.agent"
}

/// Which key a connection proves, and so what it may do.
package enum KeyRole: String, Codable, Sendable {
    /// No key: look an app up, or, on the admin socket, administer.
    case anonymous
    /// A fresh key that may only become an app's.
    case activation
    /// The key that works while the container is locked. It earns unlock traffic.
    case identity
    /// The key that proves the container open. It earns everything.
    case channel
    /// A fresh key of the built-in agent, which only the admin socket accepts.
    case agent
}

/// A connection's clear opening, which is bound into the handshake that follows.
package struct Hello: Codable, Sendable {
    package var role: KeyRole
    /// Nil asks the broker to find the app by its program.
    package var bundleID: String?
    /// For the roles that bring a fresh key.
    package var publicKey: Data?
    /// The proof of a `LaunchTicket`, which takes the place of the executable check.
    package var ticket: Data?
    /// True where `bundleID` comes from the environment, and so may have been meant for a program that started this one.
    package var isFromEnvironment: Bool?
    /// True where a launch has put it there, and this process does not have that launch's ticket.
    package var isInherited: Bool?
    package var version: Int

    package init(role: KeyRole, bundleID: String? = nil, publicKey: Data? = nil, version: Int = Product.protocolVersion)
    {
        self.role = role
        self.bundleID = bundleID
        self.publicKey = publicKey
        self.version = version
    }

    package static func prologue(for payload: some Sequence<UInt8>) -> [UInt8] {
        Array("AppKinetics connection".utf8) + payload
    }

    package static func versionMismatch(client: Int, broker: Int) -> AppKineticsError {
        let fix =
            client > broker ? "Upgrade AppKinetics and restart the broker" : "Rebuild the app with a newer library"
        return AppKineticsError(
            .unsupportedVersion,
            "The client speaks protocol version \(client), and the broker version \(broker). \(fix).")
    }
}

/// The broker's answer to a hello. A refusal comes as `Refused` instead.
package struct Welcome: Codable, Sendable {
    package var bundleID: String?
    package var isActivated: Bool
    package var offersEasyActivation: Bool
    /// Set for a drop-in app that is not activated. If it is true, a process with a ticket needs no key.
    package var isApproved: Bool?
    /// Whether there is no password, or Background Authorize would succeed.
    package var canAuthorizeAutonomously: Bool
    package var isDevelopment: Bool
    /// Trusted only at activation, when the app pins it.
    package var brokerKey: Data
    /// The bytes of the path, in the answer to an anonymous hello. A client's own environment may name another folder.
    package var dataFolder: Data?
    /// True where the app is sandboxed, so that no link in its container may be followed.
    package var isSandboxed: Bool?
    package var version: Int

    package init(
        bundleID: String? = nil, isActivated: Bool, offersEasyActivation: Bool = false,
        canAuthorizeAutonomously: Bool = false, isDevelopment: Bool, brokerKey: Data,
        version: Int = Product.protocolVersion
    ) {
        self.bundleID = bundleID
        self.isActivated = isActivated
        self.offersEasyActivation = offersEasyActivation
        self.canAuthorizeAutonomously = canAuthorizeAutonomously
        self.isDevelopment = isDevelopment
        self.brokerKey = brokerKey
        self.version = version
    }
}

/// The last thing that the broker says before it closes a connection.
package struct Refused: Notice {
    package static let name: String = "refused"

    package var error: WireError

    package init(error: WireError) {
        self.error = error
    }
}
