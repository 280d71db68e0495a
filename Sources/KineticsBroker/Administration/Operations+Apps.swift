import KineticsCatalog
import KineticsContainer
import KineticsModel
import KineticsWire

extension Operations {
    func addAppAdministration() {
        answer(RegisterApp.self, for: .administrator) { request, _, broker in try broker.register(request) }
        answer(ListApps.self, for: .administrator) { request, _, broker in
            let apps = try request.bundleID.map { [try broker.registry.app($0)] } ?? Array(broker.registry.apps.values)
            return apps.sorted { $0.bundleID < $1.bundleID }.map(broker.summary)
        }
        perform(RemoveApp.self, for: .administrator) { request, _, broker in try broker.remove(request) }
        answer(IssueAccessKey.self, for: .administrator) { request, _, broker in
            try Activator(broker: broker).issue(request)
        }
    }
}

extension Broker {
    fileprivate func summary(of app: AppRecord) -> AppSummary {
        AppSummary(
            registration: app.registration, user: app.activation?.user, isInstalled: app.isInstalled,
            pids: clients.accounts[app.bundleID]?.pids ?? [])
    }

    fileprivate func register(_ request: RegisterApp) throws -> AppSummary {
        let bundleID = request.bundleID
        try Identifier.checkBundleID(bundleID)
        guard bundleID.lowercased() != Product.agentID else {
            throw AppKineticsError(.notAllowed, "\(bundleID) is the built-in agent. Choose another bundle ID.")
        }
        var registration =
            registry.apps[bundleID]?.registration
            ?? AppRegistration(bundleID: bundleID, entitlement: .standard(for: bundleID))
        registration.entitlement = request.entitlement ?? registration.entitlement
        registration.name = request.displayName ?? registration.name
        registration.urlSchemes = try request.urlSchemes.map(URLScheme.list) ?? registration.urlSchemes
        registration.idleExitSeconds = request.idleExitSeconds ?? registration.idleExitSeconds
        var seen: Set<ServiceKey> = []
        registration.services = request.services?.filter { seen.insert($0).inserted } ?? registration.services
        registration.program = request.program ?? registration.program
        registration.isConfined = request.isConfined ?? registration.isConfined
        try checkAddresses(of: registration)
        if !catalog.entitlements.value.contains(registration.entitlement) {
            try catalog.entitlements.update { $0.append(registration.entitlement) }
        }
        try registry.register(registration)
        audit.record(.registered, app: bundleID, "")
        stateChanged()
        return summary(of: try registry.app(bundleID))
    }

    /// Schemes and bundle IDs are both addresses, so neither may take over another app's.
    private func checkAddresses(of registration: AppRegistration) throws {
        for address in [registration.bundleID] + registration.urlSchemes where !URLScheme.isShared(address) {
            let namesake =
                address == registration.bundleID
                ? nil
                : registry.apps.values.first {
                    $0.bundleID.lowercased() == address.lowercased() && $0.bundleID != registration.bundleID
                }
            guard let owner = (namesake ?? registry.owner(ofScheme: address))?.bundleID, owner != registration.bundleID
            else { continue }
            throw AppKineticsError(
                .notAllowed,
                "The URL scheme \(address.quoted) already belongs to \(owner).\nChoose another, or free it with: appkinetics app remove \(owner)"
            )
        }
    }

    fileprivate func remove(_ request: RemoveApp) throws {
        let bundleID = request.bundleID
        try Identifier.checkBundleID(bundleID)
        let container = Container(bundleID: bundleID, in: home)
        // A container that an earlier removal kept can still be wiped.
        if !(request.wipe && container.exists) { _ = try registry.app(bundleID) }
        if request.wipe {
            try container.wipe()
            audit.record(.wiped, app: bundleID, "")
        }
        try registry.remove(bundleID)
        audit.record(.removed, app: bundleID, "")
        for connection in clients.connections(of: bundleID) {
            connection.refuse(AppKineticsError(.notAuthorized, "\(bundleID) has been removed."), audited: false)
        }
        stateChanged()
    }
}
