import KineticsModel

/// Cuts off the running processes of an app that has been removed or activated anew, or has lost its standing.
final class StandingEnforcer {
    private let clients: Clients

    init(registry: Registry, clients: Clients) {
        self.clients = clients
        registry.appChanges.subscribe(self) { $0.apply($1) }
    }

    private func apply(_ change: Registry.AppChange) {
        let bundleID = change.bundleID
        guard let app = change.new else {
            clients.disconnect(bundleID, because: AppKineticsError(.notAuthorized, "\(bundleID) has been removed."))
            return
        }
        if let exclusion = app.exclusion {
            clients.disconnect(bundleID, because: exclusion)
        } else if let old = change.old?.activation, let new = app.activation, old != new {
            let reason = AppKineticsError(.notAuthorized, "\(bundleID) has been activated anew.")
            clients.disconnect(bundleID, because: reason) { $0.identity?.role != .activation }
        }
    }
}
