import Glibc
import KineticsProtocol
import KineticsSystem

/// What `status`, `log` and `monitor` ask.
struct InspectionOperations {
    let isDevelopment: Bool
    let disk: Disk
    let keyrings: KeyringStore
    let policies: PolicyKeeper
    let lock: LockKeeper
    let delegation: Delegation
    let maintenance: Maintenance
    let clients: Clients
    let lanes: Lanes
    let registry: Registry
    let subscriptions: Subscriptions
    let monitor: Monitor
    let audit: AuditLog

    func add(to operations: Operations) {
        operations.perform(StartMonitor.self, for: .administrator) { _, connection in monitor.add(connection) }
        operations.lookUp(FetchLog.self, for: .administrator) { request, _ in
            try await disk.run { [audit] in try audit.search(request) }
        }
        operations.lookUp(FetchStatus.self, for: .administrator) { _, _ in try await status() }
    }

    private func status() async throws -> BrokerStatus {
        let keyring = try? await disk.run { [keyrings] in
            try keyrings.load().map {
                KeyringStatus(hasPassword: $0.password != nil, hasRecoveryCode: $0.recovery != nil)
            }
        }
        // Listing takes two descriptors of its own.
        let descriptors = try await disk.run { try Files.list("/proc/self/fd").count - 2 }
        var status = BrokerStatus(
            pid: getpid(), version: Product.version, development: isDevelopment,
            locked: delegation.isLocked && policies.policy.requiresPassword, lockedOut: lock.lockout != nil,
            wrongPasswords: lock.state.wrongPasswords, delegates: delegation.candidates, keyring: keyring,
            descriptors: descriptors, connections: clients.all.count,
            apps: clients.accounts.sorted { $0.key < $1.key }.map(describe))
        status.unfinishedWork = maintenance.obstacle
        status.topics = Set(subscriptions.topics).union(registry.apps.topics).sorted().map(describe)
        status.prompts = clients.all.filter(delegation.isDelegate).flatMap { $0.presence.prompts ?? [] }
        return status
    }

    private func describe(topic: String) -> TopicStatus {
        TopicStatus(
            topic: topic, subscribers: Set(subscriptions.processes(subscribedTo: topic).map(\.key.bundleID)).sorted(),
            registered: registry.apps.bundleIDs(launchedFor: topic).sorted())
    }

    private func describe(bundleID: String, account: Account) -> ConnectedApp {
        let connections = account.connections
        let unreadOnLanes = connections.flatMap(\.relayEnds).compactMap(lanes.unreadBytes)
        var app = ConnectedApp(
            bundleID: bundleID, pids: account.pids,
            holdsGroupKey: connections.contains { $0.presence.groupKeyEpoch != nil }, connections: connections.count,
            channels: connections.reduce(0) { $0 + $1.relayEnds.count }, queuedBytes: account.usage.outputBytes,
            queuedDescriptors: account.usage.queuedDescriptors,
            unreadBytes: (connections.map(\.transport.unreadBytes) + unreadOnLanes).reduce(0, +),
            queueFull: connections.contains(where: \.transport.isBlocked))
        app.lanes = unreadOnLanes.count
        let fullCallers = Set(connections.flatMap { $0.presence.fullCallers ?? [] })
        if !fullCallers.isEmpty { app.fullCallers = fullCallers.sorted() }
        return app
    }
}
