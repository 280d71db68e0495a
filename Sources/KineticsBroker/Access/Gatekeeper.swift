import FoundationEssentials
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Answers routing's questions from the registry, the policy and the lock, and tells it when the answers may differ.
final class Gatekeeper: RoutingAuthority {
    let changes: Changes<AuthorityChange> = Changes()
    private let registry: Registry
    private let policies: PolicyKeeper
    private let lock: LockKeeper
    private let backgroundKeys: BackgroundKeys
    private let delegation: Delegation
    private let clients: Clients
    private let returning: ReturningProcesses
    private let subscriptions: Subscriptions

    init(
        registry: Registry, policies: PolicyKeeper, lock: LockKeeper, backgroundKeys: BackgroundKeys,
        delegation: Delegation, clients: Clients, returning: ReturningProcesses, subscriptions: Subscriptions,
        consents: ConsentClock
    ) {
        self.registry = registry
        self.policies = policies
        self.lock = lock
        self.backgroundKeys = backgroundKeys
        self.delegation = delegation
        self.clients = clients
        self.returning = returning
        self.subscriptions = subscriptions
        subscriptions.returns.subscribe(self) { gatekeeper, _ in gatekeeper.changes.report(.subscriber) }
        registry.appChanges.subscribe(self) { $0.changes.report(.app(bundleID: $1.bundleID)) }
        policies.changes.subscribe(self) { gatekeeper, _ in gatekeeper.changes.report(.policy) }
        consents.lapses.subscribe(self) { gatekeeper, _ in gatekeeper.changes.report(.policy) }
        lock.changes.subscribe(self) { gatekeeper, _ in gatekeeper.changes.report(.lock) }
        delegation.changes.subscribe(self) { gatekeeper, _ in gatekeeper.changes.report(.delegation) }
    }

    var access: AccessDecision { AccessDecision(apps: registry.apps, rules: policies.policy.access, now: Date()) }

    /// The caller may have a terminal to ask on, which a launched app would not.
    func checkCanStart(_ app: AppRecord, for purpose: ChannelPurpose) throws {
        guard delegation.isLocked else { return }
        // A launched script app tries Background Authorize by itself. Another kind has to be told to.
        let mayStartAlone =
            app.registration.program?.executable == nil || app.registration.startsInBackground(for: purpose)
        if mayStartAlone, (try? backgroundKeys.release(of: app, to: nil)) != nil { return }
        throw AppKineticsError(
            .locked,
            "\(app.bundleID) needs the password to start. Give it with: appkinetics unlock\nOr let it start while locked: appkinetics app add --bundle-id \(app.bundleID) --background 24h"
        )
    }

    func destination(ofSubscriber endpoint: Endpoint) -> Destination? {
        if subscriptions.isReturning(endpoint) { return .returning(bundleID: endpoint.bundleID) }
        return subscriptions.connection(of: endpoint).map(Destination.process)
    }

    func admitForeground(of receiver: Connection, on purpose: ChannelPurpose, for sender: Connection?)
        -> AppKineticsError.Code?
    {
        if purpose.isUnlockTraffic || purpose == .topic || lock.isIdleLocked || lock.isOverdue { return .locked }
        if let bundleID = receiver.bundleID, registry.apps[bundleID]?.block != nil { return .blocked }
        if sender?.bundleID.flatMap({ registry.apps[$0] })?.mayHaveWindow != false { lock.noteActivity() }
        return nil
    }

    func destination(ofUnlocking opening: Relay.Opening, from caller: Connection) throws -> Destination {
        if opening.request.purpose == .authentication {
            return try delegate(for: caller, failedLaunches: opening.failedLaunches)
        }
        guard let helper = caller.activation?.candidacy?.helper else {
            throw AppKineticsError(.notAllowed, "This connection has named no helper.")
        }
        if let obstacle = delegation.obstacle(for: helper) { throw obstacle }
        return resident(of: helper)
    }

    func checkUnlocking(_ purpose: ChannelPurpose, from consumer: Connection, to provider: Connection) throws {
        if purpose == .authentication {
            // One that unlocked for its own activation has nothing more to say, and its app may not be listed yet.
            guard delegation.isDelegate(provider) || provider === consumer else {
                throw AppKineticsError(.delegateUnavailable, "The authentication delegate has changed. Try again.")
            }
            return
        }
        guard let helper = consumer.activation?.candidacy?.helper, helper == provider.bundleID else {
            throw AppKineticsError(.notAllowed, "That app is not this one's helper.")
        }
        if let obstacle = delegation.obstacle(for: helper) { throw obstacle }
    }

    private func delegate(for caller: Connection, failedLaunches: [String: AppKineticsError]) throws -> Destination {
        guard caller.activation?.awaitsHelper != true else {
            throw AppKineticsError(.activationRefused, "The helper has not approved. Try again.")
        }
        if let holder = delegation.keyHolder { return .process(holder) }
        // The one that holds the group key may be on its way back from a broker restart.
        if let awaited = delegation.candidates.first(where: returning.includes) { return .launch(bundleID: awaited) }
        if let next = delegation.candidates.first(where: { failedLaunches[$0] == nil }) { return resident(of: next) }
        guard delegation.candidates.isEmpty, delegation.isDelegate(caller) else {
            throw delegation.unavailability(after: failedLaunches)
        }
        return .process(caller)
    }

    /// A process that is still locked will do.
    private func resident(of bundleID: String) -> Destination {
        let running = clients.connections(of: bundleID).first {
            $0.presence.isResident && $0.endpoint != nil && $0.identity?.role != .activation
        }
        return running.map(Destination.process) ?? .launch(bundleID: bundleID)
    }
}
