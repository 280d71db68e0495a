import FoundationEssentials
import KineticsModel
import KineticsProtocol

/// Who may open the keyring, and who holds the group key.
final class Delegation {
    /// The apps that can act as delegate now, best first.
    private(set) var candidates: [String] = []
    private unowned let broker: Broker

    init(broker: Broker) { self.broker = broker }

    func review() {
        let policy = broker.policies.policy
        candidates = policy.authDelegates.filter { (try? checkAvailable($0)) != nil }
        if policy.authDelegates.isEmpty || policy.selfAuthFallback { candidates.append(Product.agentID) }
    }

    var keyHolder: Connection? {
        candidates.lazy.flatMap(broker.clients.connections).first {
            isDelegate($0) && $0.presence.isResident && $0.presence.groupKeyEpoch == broker.lock.state.epoch
        }
    }

    /// Whether a new process must wait for the delegate to open the keyring.
    var isLocked: Bool { keyHolder == nil }

    func isDelegate(_ connection: Connection) -> Bool {
        guard connection.endpoint != nil, let identity = connection.identity else { return false }
        guard identity.role == .activation else { return candidates.contains(identity.bundleID) }
        // With no fallback, somebody has to be the first: a delegate with an access key unlocks for its own activation.
        return candidates.isEmpty && broker.policies.policy.authDelegates.contains(identity.bundleID)
            && connection.activation?.candidacy == nil
    }

    /// Throws unless the app could act as a delegate or as a helper of Easy Activation.
    func checkAvailable(_ bundleID: String) throws {
        guard let app = broker.registry.apps[bundleID], app.activation != nil, app.isInstalled else {
            let state =
                broker.registry.apps[bundleID].map { $0.isInstalled ? "not activated" : "not installed" }
                ?? "not registered"
            throw AppKineticsError(.helperUnavailable, "\(bundleID.quoted) is \(state).")
        }
        try broker.checkStanding(of: app)
        if let block = app.standing.blockError(for: bundleID) { throw block }
    }

    /// `failures` are those of launches, by app.
    func unavailability(after failures: [String: AppKineticsError]) -> AppKineticsError {
        let names =
            broker.policies.policy.authDelegates + (candidates.contains(Product.agentID) ? [Product.agentID] : [])
        let causes = names.map { name in
            do { try checkAvailable(name) } catch  where failures[name] == nil {
                return "\(error)".fields(separatedBy: "\n")[0]
            } catch {}
            return failures[name]?.message ?? name
        }
        let fix =
            candidates.contains(Product.agentID)
            ? ""
            : "\nMend one of them, or let the built-in agent ask for the same password: appkinetics policy set selfAuthFallback true"
        return AppKineticsError(
            .delegateUnavailable, "No authentication delegate is available. \(causes.joined(separator: " "))\(fix)")
    }
}
