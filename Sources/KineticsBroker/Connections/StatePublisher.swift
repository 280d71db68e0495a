import KineticsCatalog
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Tells each app's processes their `AppState`, when something that it is made from has changed.
///
/// One request may change several stores. So changes are noted as they come, and states go out once the request is
/// answered or the turn ends.
final class StatePublisher: Flushable {
    /// What a state is made from.
    struct Sources {
        let registry: Registry
        let policies: PolicyKeeper
        let appPolicies: AppPolicies
        let definitions: Definitions
        let offers: Offers
        let lock: LockKeeper
        let backgroundKeys: BackgroundKeys
        let delegation: Delegation
    }

    private static let idleLock: AppKineticsError = AppKineticsError(
        .locked, "The apps are locked. Give the password with: appkinetics unlock")

    private let sources: Sources
    private let clients: Clients
    private let scheduler: any Scheduler
    private var affectedApps: Set<String> = []
    /// Connections that were not reading when their state changed. They get only the latest, once they do.
    private var owed: Set<ObjectIdentifier> = []
    private var entitlementsRevision: Int = 0
    /// It starts at random, since the rules may have changed while there was no broker.
    private var rulesRevision: Int = Int.random(in: 0..<1 << 48)

    init(sources: Sources, clients: Clients, on scheduler: any Scheduler) {
        self.sources = sources
        self.clients = clients
        self.scheduler = scheduler
        reviseEntitlements()
        sources.registry.appChanges.subscribe(self) { $0.noteChange(for: $1.bundleID) }
        sources.registry.appChanges.subscribe(self) { publisher, change in
            guard change.mayForbidStreams else { return }
            publisher.rulesRevision += 1
            publisher.noteChange(forAppsOf: nil)
        }
        sources.appPolicies.changes.subscribe(self) { $0.noteChange(for: $1) }
        sources.backgroundKeys.removals.subscribe(self) { $0.noteChange(for: $1) }
        sources.offers.changes.subscribe(self) { $0.noteChange(forAppsOf: $1) }
        for changes in [sources.definitions.changes, sources.lock.changes, sources.delegation.changes] {
            changes.subscribe(self) { publisher, _ in publisher.noteChange(forAppsOf: nil) }
        }
        sources.policies.changes.subscribe(self) { publisher, _ in publisher.rulesRevision += 1 }
        for changes in [sources.registry.entitlementChanges, sources.policies.changes] {
            changes.subscribe(self) { publisher, _ in
                publisher.reviseEntitlements()
                publisher.noteChange(forAppsOf: nil)
            }
        }
        clients.closings.subscribe(self) { $0.owed.remove(ObjectIdentifier($1)) }
    }

    func flush() {
        guard !affectedApps.isEmpty else { return }
        let bundleIDs = affectedApps
        affectedApps = []
        for connection in bundleIDs.flatMap(clients.connections(of:)) { send(to: connection) }
    }

    /// Sends the connection's state, unless it has that one already.
    func send(to connection: Connection) {
        guard connection.endpoint != nil else { return }
        guard !connection.transport.isBlocked else {
            owed.insert(ObjectIdentifier(connection))
            return
        }
        owed.remove(ObjectIdentifier(connection))
        let state = state(for: connection)
        guard state != connection.sentState else { return }
        connection.sentState = state
        connection.send(state)
    }

    func sendIfOwed(to connection: Connection) {
        if !owed.isEmpty, owed.contains(ObjectIdentifier(connection)) { send(to: connection) }
    }

    private func noteChange(for bundleID: String) {
        if affectedApps.isEmpty { scheduler.deferFlush(self) }
        affectedApps.insert(bundleID)
    }

    /// Nil stands for all users.
    private func noteChange(forAppsOf user: String?) {
        for bundleID in clients.accounts.keys
        where user == nil || sources.registry.apps[bundleID]?.activation?.user == user {
            noteChange(for: bundleID)
        }
    }

    private func reviseEntitlements() {
        let granted = sources.registry.entitlements
        let ofServersAlone = sources.policies.policy.serverEntitlements.filter { !granted.contains($0) }
        entitlementsRevision = ofServersAlone.reduce(granted.revision) { $0 ^ Revision.of($1) }
    }

    private func state(for connection: Connection) -> AppState {
        let lock = sources.lock
        var state = AppState(
            isLocked: sources.delegation.needsPassword, lockEpoch: lock.state.epoch,
            isDelegate: sources.delegation.isDelegate(connection))
        state.requiresPassword = sources.policies.policy.requiresPassword
        guard let bundleID = connection.bundleID, let app = sources.registry.apps[bundleID] else { return state }
        state.services = app.registration.services
        state.unversioned = app.registration.unversioned
        state.topics = app.registration.topics
        state.registrationRevision = app.revision
        if connection.isDismissed { state.isDismissed = true }
        // The rest is for a process that has proved its container open.
        guard connection.isOpen, let activation = app.activation else { return state }
        let idleLock = lock.isIdleLocked ? Self.idleLock : nil
        state.restriction = (lock.lockout ?? app.block ?? idleLock).map(WireError.init)
        state.isIdleLocked = lock.isIdleLocked
        state.user = activation.user
        state.configuration = configuration(of: app, activation)
        state.appPolicy = sources.appPolicies[bundleID]?.values ?? [:]
        if sources.policies.policy.needsPasswordOnForeground { state.needsPasswordOnForeground = true }
        state.hasDetailedLogs = sources.policies.policy.hasDetailedLogs
        state.wantsBackgroundSlot = sources.backgroundKeys.isWanted(for: app)
        state.definitionsRevision = sources.definitions.revision
        state.servicesRevision = sources.offers.revision(for: activation.user)
        state.entitlementsRevision = entitlementsRevision
        let refusesNothing = sources.policies.policy.access.isEmpty && sources.registry.apps.sandboxed.isEmpty
        state.rulesRevision = refusesNothing ? nil : rulesRevision
        return state
    }

    private func configuration(of app: AppRecord, _ activation: Activation) -> AppConfiguration {
        let policy = sources.policies.policy
        var configuration =
            policy.appConfigurations[app.bundleID] ?? policy.appConfigurations[app.registration.entitlement.id]
            ?? AppConfiguration()
        configuration.preventsDataLeakageOut = policy.preventsDataLeakageOut
        configuration.preventsDataLeakageIn = policy.preventsDataLeakageIn
        configuration.isProtectedByPassword = policy.requiresPassword
        configuration.instanceID = activation.channelKey.prefix(16).hex
        configuration.authenticationDelegate = sources.delegation.preferredApp
        return configuration
    }
}

extension Registry.AppChange {
    /// Whether the app may have lost the right to something that it has called.
    fileprivate var mayForbidStreams: Bool {
        guard let old, let new else { return false }
        let hasLostConsent = old.consents?.entries.count ?? 0 > new.consents?.entries.count ?? 0
        return hasLostConsent
            || (new.isSandboxed && (!old.isSandboxed || old.registration.uses != new.registration.uses))
    }
}
