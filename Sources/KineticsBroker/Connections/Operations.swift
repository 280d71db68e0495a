import KineticsModel
import KineticsProtocol

/// The table of what clients may ask, and of who may ask it.
final class Operations {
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

    private struct Entry {
        let access: Access
        let perform: (ControlMessage, Connection) throws -> Value
    }

    unowned let broker: Broker
    private var entries: [String: Entry] = [:]

    init(broker: Broker) {
        self.broker = broker
        addSessionOperations()
        addDelegateOperations()
        addAppAdministration()
        addCatalogOperations()
        addAuthorizationOperations()
        addConsoleOperations()
        addMaintenance()
        addInspection()
    }

    func answer<Request: ControlRequest>(
        _ type: Request.Type, for access: Access,
        _ body: @escaping (Request, Connection, Broker) throws -> Request.Answer
    ) {
        entries[type.name] = Entry(access: access) { [unowned broker] in
            try Value(encoding: body($0.content(), $1, broker))
        }
    }

    func perform<Content: Notice>(
        _ type: Content.Type, for access: Access, _ body: @escaping (Content, Connection, Broker) throws -> Void
    ) {
        entries[type.name] = Entry(access: access) { [unowned broker] in
            try body($0.content(), $1, broker)
            return [:]
        }
    }

    /// A request's error is its answer. A notice has none, so its error ends the connection.
    func handle(_ message: ControlMessage, from connection: Connection) throws {
        let outcome = Result { try run(message, from: connection) }.mapError(AppKineticsError.init(wrapping:))
        guard let id = message.id else {
            _ = try outcome.get()
            return
        }
        connection.send { ControlMessage(answering: id, with: outcome) }
    }

    private func run(_ message: ControlMessage, from connection: Connection) throws -> Value {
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
            case .delegate: broker.delegation.isDelegate(connection)
            case .administrator: connection.isAdministrator
            }
        guard isAllowed else {
            let error = AppKineticsError(.notAllowed, "The operation \(name.quoted) is not allowed on this connection.")
            if message.id != nil {
                broker.audit.record(
                    .refused, app: connection.bundleID, "Process \(connection.process.pid): \(error.message)")
            }
            throw error
        }
        return try entry.perform(message, connection)
    }
}
