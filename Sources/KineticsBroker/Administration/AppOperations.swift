import KineticsCatalog
import KineticsModel
import KineticsProtocol

/// Registering and listing apps, and their access keys and launch tickets.
struct AppOperations {
    let registry: Registry
    let accessKeys: AccessKeys
    let registrar: Registrar
    let tickets: TicketIssuer
    let maintenance: Maintenance
    let clients: Clients
    let audit: any Auditing

    func add(to operations: Operations) {
        operations.answerInTurn(RegisterApp.self, for: .administrator) { request, _ in try await register(request) }
        operations.lookUp(ListApps.self, for: .administrator) { request, _ in try await list(request) }
        operations.answerInTurn(IssueAccessKey.self, for: .administrator) { request, _ in try await issueKey(request) }
        operations.answer(IssueTicket.self, for: .administrator) { request, _ in
            let registration = try registry.apps.app(request.bundleID).registration
            return IssuedTicket(registration: registration, ticket: try tickets.ticket(for: registration))
        }
    }

    private func register(_ request: RegisterApp) async throws -> AppSummary {
        let bundleID = request.bundleID
        try Identifier.checkBundleID(bundleID)
        guard bundleID.lowercased() != Product.agentID else {
            throw AppKineticsError(.notAllowed, "\(bundleID) is the built-in agent. Choose another bundle ID.")
        }
        try await maintenance.finishWork(on: .app(bundleID))
        let registration = try Self.apply(request, to: registry.apps[bundleID]?.registration)
        try registry.apps.checkAddressesAreFree(for: registration)
        let entitlement = registration.entitlement
        // Registering grants it, so an app that is registered without it has had it withdrawn.
        let wasWithdrawn =
            !registry.entitlements.contains(entitlement)
            && registry.apps.bundleIDs(withEntitlement: entitlement.id).contains {
                registry.apps[$0]?.isEntitled == false
            }
        try await registry.register(registration)
        if wasWithdrawn {
            audit.record(.entitlementChanged, app: bundleID, "Granted \(entitlement) again by registering.")
        }
        audit.record(.registered, app: bundleID, "")
        var answer = summary(of: try registry.apps.app(bundleID))
        answer.isEntitledAgain = wasWithdrawn
        return answer
    }

    /// What the request leaves out stays as it was.
    private static func apply(_ request: RegisterApp, to existing: AppRegistration?) throws -> AppRegistration {
        let bundleID = request.bundleID
        var registration = existing ?? AppRegistration(bundleID: bundleID, entitlement: .standard(for: bundleID))
        if let manifest = request.manifest {
            registration.entitlement = manifest.entitlement
            registration.name = manifest.name ?? registration.name
            registration.permissions = manifest.permissions
            registration.bypassPolicySetting = manifest.bypassPolicySetting
        }
        registration.bypassScreens = request.bypassScreens ?? registration.bypassScreens
        registration.urlSchemes = try request.urlSchemes.map(URLScheme.list) ?? registration.urlSchemes
        registration.idleExitSeconds = request.idleExitSeconds ?? registration.idleExitSeconds
        var seen: Set<ServiceKey> = []
        registration.services = request.services?.filter { seen.insert($0).inserted } ?? registration.services
        if let topics = request.topics {
            try topics.forEach(Identifier.checkTopic)
            guard topics.count <= Limits.topicsPerApp else { throw Interest.tooMany }
            registration.topics = topics.isEmpty ? nil : Set(topics).sorted()
        }
        if let program = request.program {
            let arguments = program.executable == nil ? nil : request.arguments
            if program != registration.program || arguments != registration.arguments {
                registration.programID = program.executable == nil ? nil : RandomID()
            }
            registration.program = program
            registration.arguments = arguments
            registration.isWorker = request.isWorker
        }
        registration.isConfined = request.isConfined ?? registration.isConfined
        return registration
    }

    private func list(_ request: ListApps) async throws -> [AppSummary] {
        func selection() throws -> [AppRecord] {
            try request.bundleID.map { [try registry.apps.app($0)] } ?? Array(registry.apps.all)
        }
        await registry.lookForPrograms(of: try selection().map(\.bundleID))
        return try selection().sorted { $0.bundleID < $1.bundleID }.map(summary)
    }

    private func summary(of app: AppRecord) -> AppSummary {
        AppSummary(
            registration: app.registration, user: app.activation?.user, isInstalled: app.isInstalled,
            isEntitled: app.isEntitled, isLockedOut: app.standing.isLockedOut, isBlocked: app.standing.isBlocked,
            invalidPermissions: app.registration.permissions.filter { !registrar.isValid($0, for: app.registration) },
            pids: clients.accounts[app.bundleID]?.pids ?? [])
    }

    private func issueKey(_ request: IssueAccessKey) async throws -> IssuedKey {
        let lifetime = request.lifetimeSeconds.map { Duration.seconds(min(max(0, $0), Int(Int32.max))) }
        let user = try Activator.normalized(user: request.user)
        let bundleID = try registry.apps.app(request.bundleID).bundleID
        let key = try await accessKeys.issue(
            .access, for: bundleID, user: user, lifetime: lifetime ?? Limits.accessKeyLifetime)
        audit.record(.accessKeyIssued, app: bundleID, "For \(user).")
        return key
    }
}
