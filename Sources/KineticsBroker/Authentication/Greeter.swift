import FoundationEssentials
import KineticsCrypto
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Answers a hello: which app it is about, what state that app is in, and which key the client must then prove.
struct Greeter {
    struct Answer {
        let welcome: Welcome
        /// Nil for an anonymous hello.
        let claim: Connection.Identity?
    }

    let home: Home
    let isDevelopment: Bool
    let brokerKey: KeyPair
    let registry: Registry
    let policies: PolicyKeeper
    let programs: ProgramIdentifier
    let activator: Activator
    let backgroundKeys: BackgroundKeys
    let dropIns: DropInWatcher

    func answer(_ hello: Hello, on connection: Connection) async throws -> Answer {
        // A command that follows the installation of a package must find its app.
        await dropIns.settle()
        // Nothing announces that a delegate has been installed or removed, and a new client may be about to need one.
        await registry.lookForPrograms(of: policies.policy.authDelegates)
        var welcome = Welcome(isActivated: false, isDevelopment: isDevelopment, brokerKey: Data(brokerKey.publicKey))
        if hello.role == .anonymous {
            welcome.dataFolder = Data(home.data.nativeBytes)
            if hello.bundleID == nil, connection.isAdmin { return Answer(welcome: welcome, claim: nil) }
        }
        let bundleID = try await app(meantBy: hello, on: connection)
        try Identifier.checkBundleID(bundleID)
        connection.claimedApp = bundleID
        welcome.bundleID = bundleID
        if hello.role == .agent {
            welcome.isActivated = true
        } else {
            try describe(registry.apps.app(bundleID), in: &welcome, for: hello.role, to: connection)
        }
        guard hello.role != .anonymous else { return Answer(welcome: welcome, claim: nil) }
        return Answer(welcome: welcome, claim: try await claim(hello, to: bundleID, on: connection))
    }

    /// The app may have been removed, activated anew or sandboxed since its hello.
    func checkStillHolds(_ claim: Connection.Identity, on connection: Connection) throws {
        if let app = registry.apps[claim.bundleID] { try Self.checkEntrance(of: connection, for: app) }
        if let key = try registeredKey(claim.role, of: claim.bundleID), key != claim.publicKey {
            throw Self.wrongKey(claim)
        }
        try registry.apps[claim.bundleID]?.checkStanding()
    }

    static func wrongKey(_ claim: Connection.Identity) -> AppKineticsError {
        AppKineticsError(
            .certificateNotFound,
            "This process does not hold the key that \(claim.bundleID) was activated with, or its container belongs to another broker.\n\(AppRecord.accessKeyAdvice(for: claim.bundleID))"
        )
    }

    private func app(meantBy hello: Hello, on connection: Connection) async throws -> String {
        guard let own = connection.sandbox else { return try await programs.app(meantBy: hello, on: connection) }
        guard hello.bundleID ?? own == own else {
            connection.claimedApp = own
            throw AppKineticsError(.notAllowed, "A process in the sandbox of \(own) can be no other app.")
        }
        return own
    }

    /// A sandboxed app's program comes by the socket of its sandbox.
    private static func checkEntrance(of connection: Connection, for app: AppRecord) throws {
        guard app.isSandboxed, !connection.isAdmin, connection.sandbox == nil else { return }
        throw AppKineticsError(
            .notAllowed,
            "\(app.bundleID) may run only in its sandbox.\nStart it with: appkinetics app run \(app.bundleID)")
    }

    private func describe(_ app: AppRecord, in welcome: inout Welcome, for role: KeyRole, to connection: Connection)
        throws
    {
        try app.checkStanding()
        try Self.checkEntrance(of: connection, for: app)
        if app.isSandboxed { welcome.isSandboxed = true }
        let requiresPassword = policies.policy.requiresPassword
        welcome.isActivated = app.activation != nil
        if !welcome.isActivated {
            if app.awaitsApproval || app.user != nil { welcome.isApproved = app.user != nil }
            // Without a password the app could not answer for itself, and would only wait.
            welcome.offersEasyActivation =
                requiresPassword && (try? activator.easyUser(for: app.bundleID, helper: nil)) != nil
        } else if role == .anonymous {
            welcome.canAuthorizeAutonomously =
                !requiresPassword || (try? backgroundKeys.release(of: app, to: connection.process)) != nil
        }
    }

    private func claim(_ hello: Hello, to bundleID: String, on connection: Connection) async throws
        -> Connection.Identity
    {
        if let known = connection.identity, known.bundleID != bundleID || hello.role != .channel {
            throw AppKineticsError.violation("a second hello that does not prove the same app's channel key")
        }
        switch hello.role {
        case .agent:
            guard connection.isAdmin, bundleID == Product.agentID else {
                throw AppKineticsError(.notAllowed, "The agent connects through the admin socket only.")
            }
        case .activation, .identity:
            if !connection.isAdmin, connection.sandbox == nil {
                try await programs.check(hello, on: connection, runs: registry.apps.app(bundleID))
            }
        case .channel, .anonymous:
            break
        }
        guard let key = try registeredKey(hello.role, of: bundleID) ?? hello.publicKey.map(Array.init),
            key.count == KeyPair.publicKeySize
        else {
            throw AppKineticsError.violation("a hello without its key")
        }
        return Connection.Identity(bundleID: bundleID, role: hello.role, publicKey: key)
    }

    /// Nil for the roles that bring their own.
    private func registeredKey(_ role: KeyRole, of bundleID: String) throws -> [UInt8]? {
        guard role == .identity || role == .channel else { return nil }
        let activation = try registry.apps.app(bundleID).requireActivation()
        return role == .identity ? activation.identityKey : activation.channelKey
    }
}
