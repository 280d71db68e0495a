import KineticsModel
import KineticsProtocol
import KineticsSystem

/// The table of what clients may ask, of who may ask it, and of how each request shares the broker with others.
final class Operations {
    /// What is left of a message's handling, to be done before the next message of that connection.
    typealias Work = () async throws -> Void

    enum Access {
        /// Any connection that has finished a handshake.
        case proven
        case attached
        /// One that has proved its container open.
        case open
        case attachedOrAdministrator
        case delegate
        case administrator
    }

    private typealias Answer = any Encodable & Sendable

    private enum Handler {
        case atOnce((ControlMessage, Connection) throws -> Answer)
        case later(Schedule, (ControlMessage, Connection) async throws -> Answer)
    }

    private enum Schedule { case unordered, lookUp, inTurn }

    private struct Entry {
        let access: Access
        let handler: Handler
    }

    private let turns: Turns
    private let disk: Disk
    private let delegation: Delegation
    private let states: StatePublisher
    private let audit: any Auditing
    private var entries: [String: Entry] = [:]

    /// `turns` are the turns to change the home.
    init(turns: Turns, disk: Disk, delegation: Delegation, states: StatePublisher, audit: any Auditing) {
        self.turns = turns
        self.disk = disk
        self.delegation = delegation
        self.states = states
        self.audit = audit
    }

    // MARK: Adding operations

    /// For what memory alone can answer, in a moment.
    func answer<Request: ControlRequest>(
        _ type: Request.Type, for access: Access, _ body: @escaping (Request, Connection) throws -> Request.Answer
    ) {
        entries[type.name] = Entry(access: access, handler: .atOnce { try body($0.content(), $1) })
    }

    /// The same, for a notice or a request with an empty answer.
    func perform<Content: Notice>(
        _ type: Content.Type, for access: Access, _ body: @escaping (Content, Connection) throws -> Void
    ) {
        let handler = Handler.atOnce { message, connection in
            try body(message.content(), connection)
            return Nothing()
        }
        entries[type.name] = Entry(access: access, handler: handler)
    }

    /// For what reads the disk, or has an answer that may be large. Each app has one running at a time.
    func lookUp<Request: ControlRequest>(
        _ type: Request.Type, for access: Access, _ body: @escaping (Request, Connection) async throws -> Request.Answer
    ) {
        add(type, for: access, .lookUp, body)
    }

    /// For what changes stored state. These run one at a time, so what one has checked in a store still holds after
    /// it has waited for the disk. Connections and the lock do change meanwhile.
    func answerInTurn<Request: ControlRequest>(
        _ type: Request.Type, for access: Access, _ body: @escaping (Request, Connection) async throws -> Request.Answer
    ) {
        add(type, for: access, .inTurn, body)
    }

    /// The same, for a request with an empty answer.
    func performInTurn<Request: ControlRequest>(
        _ type: Request.Type, for access: Access, _ body: @escaping (Request, Connection) async throws -> Void
    ) where Request.Answer == Nothing {
        add(type, for: access, .inTurn) { request, connection in
            try await body(request, connection)
            return Nothing()
        }
    }

    /// For what takes a turn by itself, when it needs one.
    func answerLater<Request: ControlRequest>(
        _ type: Request.Type, for access: Access, _ body: @escaping (Request, Connection) async throws -> Request.Answer
    ) {
        add(type, for: access, .unordered, body)
    }

    private func add<Request: ControlRequest>(
        _ type: Request.Type, for access: Access, _ schedule: Schedule,
        _ body: @escaping (Request, Connection) async throws -> Request.Answer
    ) {
        entries[type.name] = Entry(access: access, handler: .later(schedule) { try await body($0.content(), $1) })
    }

    // MARK: Handling messages

    /// A request's error is its answer. A notice has none, so its error is thrown, and ends the connection.
    func handle(_ message: ControlMessage, from connection: Connection) throws -> Work? {
        let answer: Answer
        do {
            switch try handler(for: message, from: connection) {
            case .atOnce(let body):
                answer = try body(message, connection)
            case .later(let schedule, let body):
                return { [self] in try await run(body, schedule, on: message, from: connection) }
            }
        } catch {
            try fail(message, with: error, on: connection)
            return nil
        }
        if let id = message.id { send(Self.frames(answering: id, with: answer), to: connection) }
        return nil
    }

    private func run(
        _ body: (ControlMessage, Connection) async throws -> Answer, _ schedule: Schedule, on message: ControlMessage,
        from connection: Connection
    ) async throws {
        func runNow() async throws {
            guard !connection.isClosed else { return }
            // The answers to its app's other requests may have piled up while it waited.
            guard !connection.account.usage.isExcessive else {
                connection.refuse(connection.overLimit)
                return
            }
            // It may have lost the right while it waited.
            _ = try handler(for: message, from: connection)
            let answer = try await body(message, connection)
            guard let id = message.id else { return }
            if schedule == .lookUp {
                send(try await disk.run { Self.frames(answering: id, with: answer) }, to: connection)
            } else {
                send(Self.frames(answering: id, with: answer), to: connection)
            }
        }
        do {
            switch schedule {
            case .inTurn: try await turns.take(for: connection.bundleID, runNow)
            case .lookUp where connection.identity != nil: try await connection.account.lookUps.take(runNow)
            // The user's commands share one account, and `status` must answer even while another of them is stuck.
            case .lookUp, .unordered: try await runNow()
            }
        } catch {
            try fail(message, with: error, on: connection)
        }
    }

    private func handler(for message: ControlMessage, from connection: Connection) throws -> Handler {
        let name = message.op ?? ""
        guard let entry = entries[name] else {
            throw AppKineticsError(
                .unsupportedVersion,
                "The broker does not know the operation \(name.quoted). Upgrade AppKinetics and restart the broker.")
        }
        let isAllowed =
            switch entry.access {
            case .proven: connection.identity != nil
            case .attached: connection.endpoint != nil
            case .attachedOrAdministrator: connection.endpoint != nil || connection.isAdministrator
            case .open: connection.isOpen
            case .delegate: delegation.isDelegate(connection)
            case .administrator: connection.isAdministrator
            }
        guard isAllowed else {
            let error = AppKineticsError(.notAllowed, "The operation \(name.quoted) is not allowed on this connection.")
            if message.id != nil {
                audit.record(.refused, app: connection.bundleID, "Process \(connection.process.pid): \(error.message)")
            }
            throw error
        }
        return entry.handler
    }

    private func fail(_ message: ControlMessage, with error: any Error, on connection: Connection) throws {
        guard let id = message.id else { throw error }
        send(Self.frames(failing: id, with: error), to: connection)
    }

    /// Apps hear what a request has changed before its sender hears that it is done.
    private func send(_ answer: [[UInt8]], to connection: Connection) {
        states.flush()
        connection.send(frames: answer)
    }

    private static func frames(answering id: Int, with answer: Answer) -> [[UInt8]] {
        do {
            return try ControlMessage(answering: id, with: .success(Value(encoding: answer))).frames()
        } catch {
            return frames(failing: id, with: error)
        }
    }

    private static func frames(failing id: Int, with error: any Error) -> [[UInt8]] {
        // An error is a number and two texts, which always encode.
        (try? ControlMessage(answering: id, with: .failure(AppKineticsError(wrapping: error))).frames()) ?? []
    }
}
