import KineticsCrypto
import KineticsModel
import KineticsProtocol

/// The broker's side of one connection's hello and handshake. A connection may go through it again to prove a better key.
final class Greeting {
    private enum State {
        case idle
        case awaitingInitiation(Connection.Identity, Handshake)
        /// The initiation could be a replay, so nothing is believed yet.
        case awaitingConfirmation(Connection.Identity, Cipher)
    }

    private static let maximumSize: Int = 1024
    /// A look-up, a first key and the channel key, with room to spare.
    private static let maximumHellos: Int = 8

    /// Whether the client has said that it only administers, so that no handshake need follow.
    private(set) var isForAdministration: Bool = false
    private let connection: Connection
    private let greeter: Greeter
    private var state: State = .idle
    private var hellos: Int = 0

    init(of connection: Connection, greeter: Greeter) {
        self.connection = connection
        self.greeter = greeter
    }

    /// Returns the work of answering, which may have to look at the disk.
    func receiveHello(_ frame: Frame) throws -> Operations.Work {
        let payload = try Self.payload(of: frame)
        guard case .idle = state, hellos < Self.maximumHellos else { throw Self.outOfTurn }
        guard let document = try? CBORReader.decode(payload), let version = document["version"]?.integer else {
            throw AppKineticsError.violation("a malformed hello")
        }
        guard version == Product.protocolVersion else {
            throw Hello.versionMismatch(client: Int(version), broker: Product.protocolVersion)
        }
        let hello = try document.decode(Hello.self)
        hellos += 1
        connection.noteGreeting()
        return { [self] in
            let answer = try await greeter.answer(hello, on: connection)
            if let claim = answer.claim {
                let handshake = try Handshake(
                    initiating: false, prologue: Hello.prologue(for: payload), local: greeter.brokerKey,
                    remote: claim.publicKey)
                state = .awaitingInitiation(claim, handshake)
            }
            if answer.welcome.bundleID == nil { isForAdministration = true }
            connection.transport.send(Frame.make(.hello, payload: try [UInt8](cbor: answer.welcome)))
        }
    }

    func receiveHandshake(_ frame: Frame) throws {
        let payload = try Self.payload(of: frame)
        switch state {
        case .idle:
            throw Self.outOfTurn
        case .awaitingInitiation(let claim, var handshake):
            guard (try? handshake.read(payload)) != nil else { throw Greeter.wrongKey(claim) }
            connection.transport.send(Frame.make(.handshake, payload: try handshake.write()))
            state = .awaitingConfirmation(claim, try handshake.split().receiving)
        case .awaitingConfirmation(let claim, let cipher):
            guard cipher.open(payload, nonce: Cipher.Nonce(counter: 0), bound: []) != nil else {
                throw Greeter.wrongKey(claim)
            }
            try greeter.checkStillHolds(claim, on: connection)
            try connection.prove(claim)
            state = .idle
        }
    }

    private static var outOfTurn: AppKineticsError { .violation("a greeting out of turn") }

    private static func payload(of frame: Frame) throws -> [UInt8] {
        guard frame.payload.count <= maximumSize else { throw AppKineticsError.violation("an oversized greeting") }
        return Array(frame.payload)
    }
}
