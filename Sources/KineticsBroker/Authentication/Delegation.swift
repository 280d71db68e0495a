import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Who may open the keyring, and who holds the group key.
final class Delegation {
    /// All that others can learn here without naming a connection.
    private struct Summary: Equatable {
        let candidates: [String]
        let preferredApp: ServiceProvider?
        let isLocked: Bool
        let needsPassword: Bool
    }

    let changes: Changes<Void> = Changes()
    /// The apps that can act as delegate now, best first.
    private(set) var candidates: [String] = []
    private let registry: Registry
    private let policies: PolicyKeeper
    private let lock: LockKeeper
    private let clients: Clients
    private let returning: ReturningProcesses
    private var lastReported: Summary?

    init(registry: Registry, policies: PolicyKeeper, lock: LockKeeper, clients: Clients, returning: ReturningProcesses)
    {
        self.registry = registry
        self.policies = policies
        self.lock = lock
        self.clients = clients
        self.returning = returning
        review()
        policies.changes.subscribe(self) { delegation, _ in delegation.review() }
        lock.changes.subscribe(self) { delegation, _ in delegation.review() }
        registry.appChanges.subscribe(self) { $0.review(after: $1.bundleID) }
        returning.changes.subscribe(self) { $0.review(after: $1) }
        clients.changes.subscribe(self) { $0.review(after: $1.bundleID) }
    }

    var keyHolder: Connection? {
        candidates.lazy.flatMap(clients.connections(of:)).first {
            $0.presence.isResident && $0.presence.groupKeyEpoch == lock.state.epoch && isDelegate($0)
        }
    }

    /// Whether a new process must wait for the delegate to open the keyring.
    var isLocked: Bool { keyHolder == nil }

    /// The same, except just after a restart, when the delegate that holds the key may still be on its way back.
    var needsPassword: Bool { isLocked && (lock.isIdleLocked || !candidates.contains(where: returning.includes)) }

    /// The first candidate, unless that is the built-in agent.
    var preferredApp: ServiceProvider? {
        candidates.first.flatMap { registry.apps[$0] }.map { ServiceProvider($0.registration, isDefault: false) }
    }

    func isDelegate(_ connection: Connection) -> Bool {
        guard connection.endpoint != nil, connection.sandbox == nil, let identity = connection.identity else {
            return false
        }
        guard identity.role == .activation else { return candidates.contains(identity.bundleID) }
        // With no fallback, somebody has to be the first: a delegate with an access key unlocks for its own activation.
        return candidates.isEmpty && policies.policy.authDelegates.contains(identity.bundleID)
            && connection.activation?.candidacy == nil && registry.apps[identity.bundleID]?.isSandboxed != true
    }

    /// Why the app could not act as a delegate or as a helper of Easy Activation, if that is so.
    func obstacle(for bundleID: String) -> AppKineticsError? {
        func unavailable(_ state: String) -> AppKineticsError {
            AppKineticsError(.helperUnavailable, "\(bundleID.quoted) is \(state).")
        }
        guard let app = registry.apps[bundleID] else { return unavailable("not registered") }
        guard app.isInstalled else { return unavailable("not installed") }
        guard app.activation != nil else { return unavailable("not activated") }
        guard !app.isSandboxed else { return unavailable("sandboxed") }
        return app.exclusion ?? app.block
    }

    /// `failedLaunches` are by app.
    func unavailability(after failedLaunches: [String: AppKineticsError]) -> AppKineticsError {
        let hasAgent = candidates.contains(Product.agentID)
        let names = policies.policy.authDelegates + (hasAgent ? [Product.agentID] : [])
        let causes = names.map { name in
            failedLaunches[name]?.message ?? obstacle(for: name)?.message.firstLine ?? name
        }
        let fix =
            hasAgent
            ? ""
            : "\nMend one of them, or let the built-in agent ask for the same password: appkinetics policy set selfAuthFallback true"
        return AppKineticsError(
            .delegateUnavailable, "No authentication delegate is available. \(causes.joined(separator: " "))\(fix)")
    }

    private func review(after bundleID: String) {
        if bundleID == Product.agentID || policies.policy.authDelegates.contains(bundleID) { review() }
    }

    private func review() {
        let policy = policies.policy
        candidates = policy.authDelegates.filter { obstacle(for: $0) == nil }
        if policy.authDelegates.isEmpty || policy.selfAuthFallback { candidates.append(Product.agentID) }
        let summary = Summary(
            candidates: candidates, preferredApp: preferredApp, isLocked: isLocked, needsPassword: needsPassword)
        guard summary != lastReported else { return }
        lastReported = summary
        changes.report(())
    }
}
