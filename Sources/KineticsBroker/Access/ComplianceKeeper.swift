import KineticsCatalog
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Blocks an app for as long as it breaks the policy's `compliance`, and wipes it where the rule says so.
final class ComplianceKeeper {
    private struct Order {
        let activation: Activation
        let isForProcess: Bool
    }

    /// A backup may be in a wipe's way.
    private static let retryDelay: Duration = .seconds(5)

    private let registry: Registry
    private let policies: PolicyKeeper
    private let clients: Clients
    private let maintenance: Maintenance
    private let dropIns: DropInWatcher
    private let turns: Turns
    private let audit: any Auditing
    private let loop: EventLoop
    /// It is set only while an app that may not be traced is connected.
    private var tracerAlarm: Alarm?
    /// The wipes that are due, by app. One stays here if the process that broke the rule ends first.
    private var orders: [String: Order] = [:]
    private var isWiping: Bool = false

    init(
        registry: Registry, policies: PolicyKeeper, clients: Clients, maintenance: Maintenance, dropIns: DropInWatcher,
        turns: Turns,
        audit: any Auditing, on loop: EventLoop
    ) {
        self.registry = registry
        self.policies = policies
        self.clients = clients
        self.maintenance = maintenance
        self.dropIns = dropIns
        self.turns = turns
        self.audit = audit
        self.loop = loop
        tracerAlarm = Alarm(on: loop) { [unowned self] in
            clients.accounts.keys.filter(rules.forbidsTracing).forEach(examine)
        }
        policies.changes.subscribe(self) { keeper, _ in keeper.reviewAll() }
        registry.appChanges.subscribe(self) { keeper, change in
            let isSame =
                change.old?.revision == change.new?.revision && change.old?.activation == change.new?.activation
            if !isSame { keeper.review(change.bundleID) }
        }
        clients.changes.subscribe(self) { keeper, change in
            if case .departed = change { keeper.review(change.bundleID) }
        }
        reviewAll()
    }

    func stop() {
        tracerAlarm.take()?.cancel()
        orders = [:]
    }

    /// Call it for a process that has attached, before that is told its state.
    func admit(_ connection: Connection, as identity: Connection.Identity) {
        guard exchange(&connection.examinedRole, with: identity.role) != identity.role else { return }
        lookForTracers(of: [connection], as: identity.bundleID)
        review(identity.bundleID)
    }

    private var rules: ComplianceRules { policies.policy.compliance }

    /// A wipe that has not begun is only for the policy in force to order.
    private func reviewAll() {
        orders = [:]
        registry.apps.all.map(\.bundleID).forEach(examine)
    }

    private func examine(_ bundleID: String) {
        lookForTracers(of: clients.connections(of: bundleID), as: bundleID)
        review(bundleID)
    }

    private func lookForTracers(of connections: [Connection], as bundleID: String) {
        guard !connections.isEmpty, rules.forbidsTracing(of: bundleID) else { return }
        for connection in connections where !connection.hasBeenTraced {
            connection.hasBeenTraced = connection.process.isTraced
        }
        tracerAlarm?.set(noLaterThan: .now + Limits.tracerCheck)
    }

    private func review(_ bundleID: String) {
        guard let app = registry.apps[bundleID] else { return }
        let violation = rules.violation(by: app.registration, with: processes(of: bundleID))
        if violation != app.violation {
            let cause = violation.map { $0.wipes ? "\($0.cause) The rule orders a wipe." : $0.cause }
            audit.record(
                violation == nil ? .unblocked : .blocked, app: bundleID, cause ?? "It complies with policy again.")
            registry.setViolation(violation, of: bundleID)
        }
        guard let violation, violation.wipes, let activation = app.activation else { return }
        if orders[bundleID]?.activation != activation || violation.isOfProcess {
            orders[bundleID] = Order(activation: activation, isForProcess: violation.isOfProcess)
        }
        guard !exchange(&isWiping, with: true) else { return }
        loop.spawn { [self] in await carryOutOrders() }
    }

    /// One that is only being activated has shown no key of the app's, and so may not cost it its data.
    private func processes(of bundleID: String) -> [ComplianceRules.Process] {
        guard !rules.isEmpty else { return [] }
        return clients.connections(of: bundleID).filter { $0.identity?.role != .activation }.compactMap { connection in
            connection.library.map { ComplianceRules.Process(library: $0, isTraced: connection.hasBeenTraced) }
        }
    }

    private func isWipeDue(of bundleID: String) -> Bool {
        guard let order = orders[bundleID], let app = registry.apps[bundleID] else { return false }
        return app.activation == order.activation && (order.isForProcess || app.violation?.wipes == true)
    }

    /// The home takes one wipe at a time. One that fails is tried again, and does not hold up the others.
    private func carryOutOrders() async {
        var failures: [String: String] = [:]
        while !orders.isEmpty {
            let earlier = exchange(&failures, with: [:])
            let ordered = orders.keys.sorted()
            // The package that brought the rule may have brought the update too.
            await dropIns.settle(rereading: true)
            for bundleID in ordered {
                do {
                    try await wipe(bundleID)
                } catch {
                    failures[bundleID] = "\(error)"
                    guard earlier[bundleID] != failures[bundleID] else { continue }
                    audit.record(.refused, app: bundleID, "The wipe that policy orders is put off. \(error)")
                }
            }
            orders = orders.filter { isWipeDue(of: $0.key) }
            if orders.keys.contains(where: failures.keys.contains) { try? await loop.sleep(for: Self.retryDelay) }
        }
        isWiping = false
    }

    private func wipe(_ bundleID: String) async throws {
        await dropIns.settle()
        guard dropIns.isUpToDate(bundleID) || orders[bundleID]?.isForProcess != false else {
            throw AppKineticsError(.ioError, "Its installed app file, which may be an update, cannot be used yet.")
        }
        try await turns.take {
            if isWipeDue(of: bundleID) { try await maintenance.wipe(.wipe(bundleID: bundleID)) }
        }
    }
}
