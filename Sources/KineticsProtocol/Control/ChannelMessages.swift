import FoundationEssentials
import KineticsModel
import KineticsSystem

package enum ChannelPurpose: String, Codable, Sendable {
    /// Requests to a process that provides services.
    case service
    /// The front request and URLs, to any process that stays for events.
    case foreground
    /// Unlock traffic, to whichever delegate the broker picks.
    case authentication
    /// A request for Easy Activation, to the helper that the new app has named.
    case activation
    /// Events, from a publisher to one subscriber. It needs the feature `topics`.
    case topic

    /// Such traffic is small, is open to weak keys, and is no business of access rules.
    package var isUnlockTraffic: Bool { self == .authentication || self == .activation }
}

/// One run of one app, as the broker names it to the other end of a channel.
package struct Endpoint: Codable, Hashable, Sendable {
    package var bundleID: String
    package var process: ProcessID
    package var instance: RandomID

    package init(bundleID: String, process: ProcessID, instance: RandomID) {
        self.bundleID = bundleID
        self.process = process
        self.instance = instance
    }
}

/// The other end of a channel, as the broker vouches for it.
package struct Peer: Codable, Sendable {
    package var endpoint: Endpoint
    package var publicKey: Data
    package var role: KeyRole
    /// Set for a process that asks for Easy Activation, and has proved nothing else.
    package var candidacy: Candidacy?
    /// The display variables of a consumer on the admin socket, which may be empty. It is nil for any other peer.
    package var display: [String: String]?
    /// What it offered when it attached.
    package var features: [Feature]?
    /// True where its app is sandboxed. It is given only for unlock traffic.
    package var isSandboxed: Bool?

    package init(
        endpoint: Endpoint, publicKey: Data, role: KeyRole, candidacy: Candidacy? = nil,
        display: [String: String]? = nil
    ) {
        self.endpoint = endpoint
        self.publicKey = publicKey
        self.role = role
        self.candidacy = candidacy
        self.display = display
    }
}

package struct Candidacy: Codable, Sendable {
    package var user: String
    package var executable: String?
    package var helper: String?
    /// What to ask about a drop-in app.
    package var question: String?

    package init(user: String, executable: String? = nil, helper: String? = nil) {
        self.user = user
        self.executable = executable
        self.helper = helper
    }
}

/// Asks for a channel. `ChannelOpened` follows at both ends, or `ChannelClosed` at this one.
package struct OpenChannel: Notice {
    package static let name: String = "open"
    package static let displayVariables: [String] = ["DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY"]
    package static var ownDisplay: [String: String] {
        var display: [String: String] = [:]
        for name in displayVariables { display[name] = Environment[name] }
        return display
    }

    package var channel: ChannelID
    package var purpose: ChannelPurpose
    package var address: String?
    /// Those of the first request, so that no app is launched in vain.
    package var service: ServiceKey
    package var method: String
    /// The caller's `displayVariables`, for an app that is launched. Only the admin socket is believed.
    package var display: [String: String]?
    /// With the purpose `topic`, as the broker has named it.
    package var subscriber: Subscriber?

    package init(
        channel: ChannelID, purpose: ChannelPurpose, address: String? = nil, service: ServiceKey, method: String,
        display: [String: String]? = nil
    ) {
        self.channel = channel
        self.purpose = purpose
        self.address = address
        self.service = service
        self.method = method
        self.display = display
    }
}

package struct ChannelOpened: Notice {
    package static let name: String = "opened"

    package var channel: ChannelID
    package var purpose: ChannelPurpose
    package var isProvider: Bool
    /// Which of its keys the peer was told this end would use.
    package var ownRole: KeyRole
    package var peer: Peer

    package init(channel: ChannelID, purpose: ChannelPurpose, isProvider: Bool, ownRole: KeyRole, peer: Peer) {
        self.channel = channel
        self.purpose = purpose
        self.isProvider = isProvider
        self.ownRole = ownRole
        self.peer = peer
    }
}

/// One end of a channel that was open when the broker went away.
package struct Resumption: Codable, Sendable {
    package var channel: ChannelID
    package var purpose: ChannelPurpose
    package var isProvider: Bool
    package var peer: Endpoint
    /// What the consumer opened it to, which may be a URL scheme.
    package var address: String?

    package init(channel: ChannelID, purpose: ChannelPurpose, isProvider: Bool, peer: Endpoint, address: String? = nil)
    {
        self.channel = channel
        self.purpose = purpose
        self.isProvider = isProvider
        self.peer = peer
        self.address = address
    }
}

/// The way is open again: send every unacknowledged frame from this number on.
package struct Resend: Notice {
    package static let name: String = "resend"

    package var channel: ChannelID
    package var isProvider: Bool
    package var sequence: UInt64

    package init(channel: ChannelID, isProvider: Bool, sequence: UInt64) {
        self.channel = channel
        self.isProvider = isProvider
        self.sequence = sequence
    }
}

/// Ends a channel. A client sends it for its own end, and the broker passes it on or sends it unasked.
package struct ChannelClosed: Notice {
    package static let name: String = "closed"

    package var channel: ChannelID
    /// The end that sends it to the broker, or gets it from the broker.
    package var isProvider: Bool
    package var error: WireError?

    package init(channel: ChannelID, isProvider: Bool, error: WireError? = nil) {
        self.channel = channel
        self.isProvider = isProvider
        self.error = error
    }
}

/// Who an address stands for.
package struct Resolve: ControlRequest {
    package typealias Answer = Resolution
    package static let name: String = "resolve"

    package var address: String

    package init(address: String) {
        self.address = address
    }
}

package struct Resolution: Codable, Sendable {
    package var bundleID: String
    package var isConfined: Bool

    package init(bundleID: String, isConfined: Bool) {
        self.bundleID = bundleID
        self.isConfined = isConfined
    }
}
