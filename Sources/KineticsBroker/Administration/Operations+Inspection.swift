import Glibc
import KineticsProtocol
import KineticsSystem

extension Operations {
    func addInspection() {
        perform(StartMonitor.self, for: .administrator) { _, connection, broker in broker.monitor.add(connection) }
        answer(FetchLog.self, for: .administrator) { request, _, broker in try broker.audit.search(request) }
        answer(FetchStatus.self, for: .administrator) { _, _, broker in
            let accounts = broker.clients.accounts.filter { !$0.value.connections.isEmpty }.sorted { $0.key < $1.key }
            var status = BrokerStatus(
                pid: getpid(), version: Product.version, development: broker.configuration.isDevelopment,
                locked: broker.delegation.isLocked && broker.policies.policy.requiresPassword,
                lockedOut: broker.lock.lockout != nil, wrongPasswords: broker.lock.state.wrongPasswords,
                delegates: broker.delegation.candidates,
                keyring: (try? broker.keyrings.load()).map {
                    KeyringStatus(hasPassword: $0.password != nil, hasRecoveryCode: $0.recovery != nil)
                },
                // Listing takes two descriptors of its own.
                descriptors: try Files.list("/proc/self/fd").count - 2, connections: broker.clients.all.count,
                apps: accounts.map { bundleID, account in
                    var app = ConnectedApp(
                        bundleID: bundleID, pids: account.pids,
                        holdsGroupKey: account.connections.contains { $0.presence.groupKeyEpoch != nil },
                        connections: account.connections.count,
                        channels: account.connections.reduce(0) { $0 + $1.relayEnds.count },
                        queuedBytes: account.usage.outputBytes, queuedDescriptors: account.usage.queuedDescriptors,
                        unreadBytes: account.connections.reduce(0) {
                            $0 + UnixSocket.unreadBytes(of: $1.stream.socket)
                        },
                        queueFull: account.connections.contains(where: \.stream.isBlocked))
                    let fullCallers = Set(account.connections.flatMap { $0.presence.fullCallers ?? [] })
                    if !fullCallers.isEmpty { app.fullCallers = fullCallers.sorted() }
                    return app
                })
            status.unfinishedWork = broker.maintenance.obstacle
            return status
        }
    }
}
