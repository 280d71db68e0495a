import FoundationEssentials
import KineticsCrypto
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// The broker's side of a connection's hello and handshake. A connection may go through it again to prove a better key.
struct Greeting {
    private enum State {
        case idle
        case awaitingInitiation(Connection.Identity, Handshake)
        /// The initiation could be a replay, so nothing is believed yet.
        case awaitingConfirmation(Connection.Identity, Cipher)
    }

    private static let maximumHelloSize: Int = 1024
    /// A look-up, a first key and the channel key, with room to spare.
    private static let maximumHellos: Int = 8

    private var state: State = .idle
    private var hellos: Int = 0
    private(set) var claimedApp: String?

    var hasBegun: Bool { hellos > 0 }

    mutating func advance(with frame: Frame, on connection: Connection, broker: Broker) throws {
        guard frame.payload.count <= Self.maximumHelloSize else {
            throw AppKineticsError.violation("an oversized greeting")
        }
        let payload = Array(frame.payload)
        switch (frame.kind, state) {
        case (.hello, .idle) where hellos < Self.maximumHellos:
            try greet(payload, on: connection, broker: broker)
        case (.handshake, .awaitingInitiation(let claim, var handshake)):
            guard (try? handshake.read(payload)) != nil else { throw Self.wrongKey(claim) }
            connection.stream.send(Frame.make(.handshake, payload: try handshake.write()))
            state = .awaitingConfirmation(claim, try handshake.split().receiving)
        case (.handshake, .awaitingConfirmation(let claim, let cipher)):
            // The app may have been removed or activated anew since its hello.
            guard cipher.open(payload, nonce: Cipher.Nonce(counter: 0), bound: []) != nil,
                try Self.registeredKey(claim.role, of: claim.bundleID, broker: broker) ?? claim.publicKey
                    == claim.publicKey
            else { throw Self.wrongKey(claim) }
            if let app = broker.registry.apps[claim.bundleID] { try broker.checkStanding(of: app) }
            try broker.clients.assign(connection, to: claim.bundleID)
            connection.identity = claim
            state = .idle
        default: throw AppKineticsError.violation("a greeting out of turn")
        }
    }

    private mutating func greet(_ payload: [UInt8], on connection: Connection, broker: Broker) throws {
        guard let document = try? CBORReader.decode(payload), let version = document["version"]?.integer else {
            throw AppKineticsError.violation("a malformed hello")
        }
        guard version == Product.protocolVersion else {
            throw Hello.versionMismatch(client: Int(version), broker: Product.protocolVersion)
        }
        let hello = try document.decode(Hello.self)
        hellos += 1
        var welcome = Welcome(
            isActivated: false, isDevelopment: broker.configuration.isDevelopment,
            brokerKey: Data(broker.registry.brokerKey.publicKey))
        if hello.role == .anonymous { welcome.dataFolder = Data(broker.home.data.nativeBytes) }
        if hello.role == .anonymous, hello.bundleID == nil, connection.isAdmin {
            connection.cancelDeadline()
        } else {
            let bundleID = try hello.bundleID ?? Self.app(runBy: connection, broker: broker)
            try Identifier.checkBundleID(bundleID)
            claimedApp = bundleID
            welcome.bundleID = bundleID
            welcome.isActivated = try hello.role == .agent || broker.registry.app(bundleID).activation != nil
            if hello.role != .agent { try broker.checkStanding(of: broker.registry.app(bundleID)) }
            // Without a password the app could not answer for itself, and would only wait.
            welcome.offersEasyActivation =
                !welcome.isActivated && broker.policies.policy.requiresPassword
                && (try? Activator(broker: broker).easyUser(for: bundleID, helper: nil)) != nil
            if hello.role == .anonymous, let app = broker.registry.apps[bundleID], app.activation != nil {
                welcome.canAuthorizeAutonomously =
                    !broker.policies.policy.requiresPassword
                    || (try? BackgroundKeys(broker: broker).release(of: app, to: connection.process)) != nil
            }
            if hello.role != .anonymous {
                let claim = try Self.claim(hello, to: bundleID, on: connection, broker: broker)
                let handshake = try Handshake(
                    initiating: false, prologue: Hello.prologue(for: payload), local: broker.registry.brokerKey,
                    remote: claim.publicKey)
                state = .awaitingInitiation(claim, handshake)
            }
        }
        connection.stream.send(Frame.make(.hello, payload: try [UInt8](cbor: welcome)))
    }

    private static func claim(_ hello: Hello, to bundleID: String, on connection: Connection, broker: Broker) throws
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
            if !connection.isAdmin {
                try checkExecutable(of: connection, against: broker.registry.app(bundleID), broker: broker)
            }
        case .channel, .anonymous: break
        }
        guard let key = try registeredKey(hello.role, of: bundleID, broker: broker) ?? hello.publicKey.map(Array.init),
            key.count == KeyPair.publicKeySize
        else {
            throw AppKineticsError.violation("a hello without its key")
        }
        return Connection.Identity(bundleID: bundleID, role: hello.role, publicKey: key)
    }

    /// Nil for the roles that bring their own.
    private static func registeredKey(_ role: KeyRole, of bundleID: String, broker: Broker) throws -> [UInt8]? {
        guard role == .identity || role == .channel else { return nil }
        let activation = try broker.registry.app(bundleID).requireActivation()
        return role == .identity ? activation.identityKey : activation.channelKey
    }

    private static func executable(of connection: Connection, broker: Broker) throws -> String {
        // A process that already holds one app's secrets stays hidden, but has shown itself before.
        connection.executable =
            connection.process.executable
            ?? broker.clients.all.first { $0.process == connection.process && $0.executable != nil }?.executable
        guard let executable = connection.executable else {
            throw AppKineticsError(
                .wrongExecutable,
                "The broker cannot see which program process \(connection.process.pid) runs. It must not be set-user-ID or non-dumpable when it connects."
            )
        }
        return executable
    }

    private static func checkExecutable(of connection: Connection, against app: AppRecord, broker: Broker) throws {
        let actual = try executable(of: connection, broker: broker)
        guard !app.isRun(by: actual) else { return }
        let expected = app.registration.program?.executable.map { "runs \($0.quoted)" } ?? "is a script app"
        throw AppKineticsError(
            .wrongExecutable,
            "\(app.bundleID) \(expected), but this process runs \(actual.quoted).\nIf that is right, run: appkinetics app register --bundle-id \(app.bundleID) --exec \(actual.shellWord)"
        )
    }

    private static func app(runBy connection: Connection, broker: Broker) throws -> String {
        let actual = try executable(of: connection, broker: broker)
        let matches = broker.registry.apps.values.filter { $0.isRun(by: actual) }.map(\.bundleID).sorted()
        guard let only = matches.first else {
            throw AppKineticsError(
                .applicationNotFound,
                "No app is registered for \(actual.quoted).\nRegister it with: appkinetics app register --bundle-id ID --exec \(actual.shellWord)"
            )
        }
        guard matches.count == 1 else {
            throw AppKineticsError(
                .applicationNotFound,
                "\(actual.quoted) is registered as \(matches.joined(separator: " and ")). Set APPKINETICS_APP to one of them."
            )
        }
        return only
    }

    private static func wrongKey(_ claim: Connection.Identity) -> AppKineticsError {
        AppKineticsError(
            .certificateNotFound,
            "This process does not hold the key that \(claim.bundleID) was activated with, or its container belongs to another broker.\n\(AppRecord.accessKeyAdvice(for: claim.bundleID))"
        )
    }
}
