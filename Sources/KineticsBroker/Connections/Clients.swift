import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Every connection, by the app that it has proved to be.
final class Clients {
    enum Change {
        /// It has attached, or has announced what it is ready to do.
        case announced(Connection)
        /// One that had attached has closed.
        case departed(Connection, Endpoint)

        var bundleID: String {
            switch self {
            case .announced(let connection): connection.bundleID ?? ""
            case .departed(_, let endpoint): endpoint.bundleID
            }
        }
    }

    /// Reports a connection that is closing, before `changes` does. Its channels must end with that as their reason, and
    /// not with whatever follows from it.
    let closings: Changes<Connection> = Changes()
    let changes: Changes<Change> = Changes()
    let audit: any Auditing
    private(set) var total: Usage = Usage()
    /// Only apps that have a connection are here.
    private(set) var accounts: [String: Account] = [:]
    /// Connections that have proved nothing yet, on the app socket and on the admin socket.
    let strangers: Account = Account()
    let administrators: Account = Account()
    /// An account outlasts its connections, since the claims to resume channels that it has made still count.
    private var idleAccounts: [String: Account] = [:]
    private var byProcess: [ProcessID: [Connection]] = [:]

    init(audit: any Auditing) {
        self.audit = audit
    }

    var all: [Connection] {
        strangers.connections + administrators.connections + accounts.values.flatMap(\.connections)
    }

    func connections(of bundleID: String) -> [Connection] { accounts[bundleID]?.connections ?? [] }

    func connections(from process: ProcessID) -> [Connection] { byProcess[process] ?? [] }

    func add(_ connection: Connection) {
        connection.account.connections.append(connection)
        byProcess[connection.process, default: []].append(connection)
    }

    /// Moves a connection to the account of the app that it has proved to be.
    func assign(_ connection: Connection, to bundleID: String) throws {
        let account = accounts[bundleID] ?? idleAccounts.removeValue(forKey: bundleID) ?? Account()
        guard account !== connection.account else { return }
        guard account.connections.count < Limits.connectionsPerApp else {
            throw AppKineticsError(
                .limitExceeded,
                "\(bundleID) already has \(Limits.connectionsPerApp) connections, which is the limit. Close some of its processes."
            )
        }
        accounts[bundleID] = account
        leaveAccount(connection)
        connection.account = account
        account.connections.append(connection)
    }

    func remove(_ connection: Connection) {
        leaveAccount(connection)
        byProcess[connection.process]?.removeAll { $0 === connection }
        if byProcess[connection.process]?.isEmpty == true { byProcess[connection.process] = nil }
        if connection.account.connections.isEmpty, let bundleID = connection.bundleID {
            idleAccounts[bundleID] = accounts.removeValue(forKey: bundleID)
        }
    }

    func disconnect(
        _ bundleID: String, because reason: AppKineticsError, where isAffected: (Connection) -> Bool = { _ in true }
    ) {
        for connection in connections(of: bundleID) where isAffected(connection) {
            connection.refuse(reason, audited: false)
        }
    }

    /// Hangs up on everybody and reports nothing, as the broker stops.
    func stop() {
        for connection in all { connection.hangUp() }
        for account in [strangers, administrators] + accounts.values { account.connections = [] }
        accounts = [:]
        byProcess = [:]
    }

    func charge(_ connection: Connection, _ usage: Usage) {
        connection.account.usage.replace(connection.usage, with: usage)
        total.replace(connection.usage, with: usage)
        connection.usage = usage
    }

    /// Nothing announces that a peer has read its descriptors, so the sockets are asked when it matters.
    func recountUnreadDescriptors() {
        for account in accounts.values where account.usage.unreadDescriptors > 0 {
            for connection in account.connections
            where connection.usage.unreadDescriptors > 0 && connection.transport.unreadBytes == 0 {
                var usage = connection.usage
                usage.unreadDescriptors = 0
                charge(connection, usage)
            }
        }
    }

    private func leaveAccount(_ connection: Connection) {
        charge(connection, Usage())
        connection.account.connections.removeAll { $0 === connection }
    }
}
