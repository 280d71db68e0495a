import KineticsModel
import KineticsProtocol
import KineticsSystem

/// What the broker and the kernel hold on one app's behalf.
struct Usage: Equatable {
    var outputBytes: Int = 0
    var inputBytes: Int = 0
    var inputDescriptors: Int = 0
    var queuedDescriptors: Int = 0
    /// Passed to the kernel, and not known to have been read.
    var unreadDescriptors: Int = 0

    mutating func replace(_ old: Usage, with new: Usage) {
        outputBytes += new.outputBytes - old.outputBytes
        inputBytes += new.inputBytes - old.inputBytes
        inputDescriptors += new.inputDescriptors - old.inputDescriptors
        queuedDescriptors += new.queuedDescriptors - old.queuedDescriptors
        unreadDescriptors += new.unreadDescriptors - old.unreadDescriptors
    }

    /// Whether an app with this usage may be queued more. A little is always allowed, so that stalled apps which
    /// have used up the total cannot stop the ones that read.
    func hasRoom(forDescriptors descriptors: Int, within total: Usage) -> Bool {
        outputBytes < (total.outputBytes < Limits.bufferedBytes ? Limits.bufferedBytesPerApp : 2 * Limits.windowBytes)
            && (descriptors == 0 || queuedDescriptors == 0
                || (queuedDescriptors + descriptors <= Limits.bufferedDescriptorsPerApp
                    && total.queuedDescriptors + descriptors <= Limits.bufferedDescriptors))
    }

    func mayPass(descriptors: Int, within total: Usage) -> Bool {
        unreadDescriptors + descriptors <= Limits.unreadDescriptorsPerApp
            && total.unreadDescriptors + descriptors <= Limits.unreadDescriptors
    }

    /// Past what frames from other apps can cause, so the app has done this itself.
    var isExcessive: Bool {
        max(outputBytes, inputBytes) > 2 * Limits.bufferedBytesPerApp
            || inputDescriptors > Limits.bufferedDescriptors / 2
    }
}

/// One app's connections and their usage.
final class Account {
    /// Oldest first.
    fileprivate(set) var connections: [Connection] = []
    var usage: Usage = Usage()
    /// Channels that the app has opened.
    var channels: Int = 0
    /// Channels that it has asked to resume, whose peers are still away.
    var resumptions: Int = 0
    /// Senders whose frames were dropped for lack of room, and who will be asked for them again.
    var starved: Set<Relay.End> = []

    var pids: [Int32] { Set(connections.map(\.process.pid)).sorted() }
}

/// Every connection, by the app that it has proved to be.
final class Clients {
    var total: Usage = Usage()
    private(set) var accounts: [String: Account] = [:]
    /// Connections that have proved nothing yet, on the app socket and on the admin socket.
    let strangers: Account = Account()
    let administrators: Account = Account()

    var all: [Connection] {
        strangers.connections + administrators.connections + accounts.values.flatMap(\.connections)
    }

    func connections(of bundleID: String) -> [Connection] { accounts[bundleID]?.connections ?? [] }

    func add(_ connection: Connection) { connection.account.connections.append(connection) }

    func assign(_ connection: Connection, to bundleID: String) throws {
        let account = accounts[bundleID] ?? Account()
        guard account !== connection.account else { return }
        guard account.connections.count < Limits.connectionsPerApp else {
            throw AppKineticsError(
                .limitExceeded,
                "\(bundleID) already has \(Limits.connectionsPerApp) connections, which is the limit. Close some of its processes."
            )
        }
        accounts[bundleID] = account
        remove(connection)
        connection.account = account
        add(connection)
    }

    func remove(_ connection: Connection) {
        charge(connection, Usage())
        connection.account.connections.removeAll { $0 === connection }
    }

    /// Hangs up on everybody, as the broker stops. Each connection holds the broker, so none may be kept.
    func closeAll() {
        for connection in all {
            connection.cancelDeadline()
            connection.stream.close()
        }
        for account in [strangers, administrators] + accounts.values { account.connections = [] }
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
            where connection.usage.unreadDescriptors > 0 && UnixSocket.unreadBytes(of: connection.stream.socket) == 0 {
                var usage = connection.usage
                usage.unreadDescriptors = 0
                charge(connection, usage)
            }
        }
    }
}
