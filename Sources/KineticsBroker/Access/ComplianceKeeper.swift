import KineticsCatalog
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Blocks an app for as long as it breaks the policy's `compliance`, and wipes it where the rule says so.
final class ComplianceKeeper {
    /// A backup may be in a wipe's way.
    private static let retryDelay: Duration = .seconds(5)

    private let registry: Registry
    private let policies: PolicyKeeper
    private let clients: Clients
    private let maintenance: Maintenance
    private let turns: Turns
    private let audit: any Auditing
    private let loop: EventLoop
    /// It is set only while an app that may not be traced is connected.
    private var tracerAlarm: Alarm?
    /// The activation that is to be wiped, by app. It stays here if the process that broke the rule ends first.
    private var condemned: [String: Activation] = [:]

    init(
        registry: Registry, policies: PolicyKeeper, clients: Clients, maintenance: Maintenance, turns: Turns,
        audit: any Auditing, on loop: EventLoop
    ) {
        self.registry = registry
        self.policies = policies
        self.clients = clients
        self.maintenance = maintenance
        self.turns = turns
        self.audit = audit
        self.loop = loop
        tracerAlarm = Alarm(on: loop) { [unowned self] in
            clients.accounts.keys.filter(rules.forbidsTracing).forEach(review)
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
        condemned = [:]
    }

    /// Call it too for a process that has attached, before that is told its state.
    func review(_ bundleID: String) {
        guard let app = registry.apps[bundleID] else { return }
        let violation = rules.violation(by: app.registration, with: examineProcesses(of: bundleID))
        if violation != app.violation {
            let cause = violation?.text.fields(separatedBy: "\n").first
            audit.record(
                violation == nil ? .unblocked : .blocked, app: bundleID, cause ?? "It complies with policy again.")
            registry.setViolation(violation, of: bundleID)
        }
        guard violation?.wipes == true, let activation = app.activation, condemned[bundleID] != activation else {
            return
        }
        condemned[bundleID] = activation
        loop.spawn { [self] in await wipe(bundleID, activatedAs: activation) }
    }

    private var rules: ComplianceRules { policies.policy.compliance }

    /// A wipe that has not begun is only for the policy in force to order.
    private func reviewAll() {
        condemned = [:]
        registry.apps.all.map(\.bundleID).forEach(review)
    }

    /// One that is only being activated has shown no key of the app's, and so may not cost it its data.
    private func examineProcesses(of bundleID: String) -> [ComplianceRules.Process] {
        guard !rules.isEmpty else { return [] }
        let connections = clients.connections(of: bundleID).filter { $0.identity?.role != .activation }
        if rules.forbidsTracing(of: bundleID), !connections.isEmpty {
            for connection in connections where !connection.hasBeenTraced {
                connection.hasBeenTraced = connection.process.isTraced
            }
            tracerAlarm?.set(noLaterThan: .now + Limits.tracerCheck)
        }
        return connections.compactMap { connection in
            connection.library.map { ComplianceRules.Process(library: $0, isTraced: connection.hasBeenTraced) }
        }
    }

    private func wipe(_ bundleID: String, activatedAs activation: Activation) async {
        var isDue: Bool { condemned[bundleID] == activation && registry.apps[bundleID]?.activation == activation }
        var lastFailure: String?
        while isDue {
            do {
                try await turns.take { if isDue { try await maintenance.wipe(.wipe(bundleID: bundleID)) } }
            } catch {
                if exchange(&lastFailure, with: "\(error)") != "\(error)" {
                    audit.record(.refused, app: bundleID, "The wipe that policy orders has failed. \(error)")
                }
                try? await loop.sleep(for: Self.retryDelay)
            }
        }
        if condemned[bundleID] == activation { condemned[bundleID] = nil }
    }
}
