import KineticsCatalog
import KineticsModel
import KineticsProtocol
import KineticsSystem

extension Operations {
    func addAppAdministration() {
        answer(RegisterApp.self, for: .administrator) { request, _, broker in
            try broker.maintenance.finishEarlierWork()
            return try broker.register(request)
        }
        answer(ListApps.self, for: .administrator) { request, _, broker in
            let apps = try request.bundleID.map { [try broker.registry.app($0)] } ?? Array(broker.registry.apps.values)
            return apps.sorted { $0.bundleID < $1.bundleID }.map(broker.summary)
        }
        answer(IssueAccessKey.self, for: .administrator) { request, _, broker in
            try Activator(broker: broker).issue(request)
        }
    }
}

extension Broker {
    fileprivate func summary(of app: AppRecord) -> AppSummary {
        AppSummary(
            registration: app.registration, user: app.activation?.user, isInstalled: app.isInstalled,
            isEntitled: catalog.isEntitled(app), isLockedOut: app.standing.isLockedOut,
            isBlocked: app.standing.isBlocked,
            invalidPermissions: app.registration.permissions.filter {
                !Privileges(broker: self).isValid($0, for: app.registration)
            },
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
        if let manifest = request.manifest {
            (registration.entitlement, registration.name) = (manifest.entitlement, manifest.name ?? registration.name)
            (registration.permissions, registration.bypassPolicySetting) = (
                manifest.permissions, manifest.bypassPolicySetting
            )
        }
        registration.bypassScreens = request.bypassScreens ?? registration.bypassScreens
        registration.urlSchemes = try request.urlSchemes.map(URLScheme.list) ?? registration.urlSchemes
        registration.idleExitSeconds = request.idleExitSeconds ?? registration.idleExitSeconds
        var seen: Set<ServiceKey> = []
        registration.services = request.services?.filter { seen.insert($0).inserted } ?? registration.services
        registration.program = request.program ?? registration.program
        registration.isConfined = request.isConfined ?? registration.isConfined
        try checkAddresses(of: registration)
        let entitlement = registration.entitlement
        var wasWithdrawn = false
        if catalog.isEntitled(AppRecord(registration: registration)) {
            try registry.register(registration)
        } else {
            // Registering grants it, so an app that is registered without it has had it withdrawn.
            wasWithdrawn = registry.apps.values.contains {
                $0.registration.entitlement.id == entitlement.id && !catalog.isEntitled($0)
            }
            try catalog.registerAndEntitle(registration)
        }
        if wasWithdrawn {
            audit.record(.entitlementChanged, app: bundleID, "Granted \(entitlement) again by registering.")
        }
        audit.record(.registered, app: bundleID, "")
        stateChanged()
        var answer = summary(of: try registry.app(bundleID))
        answer.isEntitledAgain = wasWithdrawn
        return answer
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
                "The address \(address.quoted) already belongs to \(owner), as its bundle ID or a URL scheme.\nChoose another, or register \(owner) again without that scheme."
            )
        }
    }
}
