import KineticsModel
import KineticsProtocol

/// Registering and listing apps, and their access keys and launch tickets.
struct AppOperations {
    let registry: Registry
    let accessKeys: AccessKeys
    let registrar: Registrar
    let tickets: TicketIssuer
    let installer: Installer
    /// Makes the socket that an app's sandbox is given.
    let prepareSandbox: (String) throws -> Void
    let clients: Clients
    let audit: any Auditing

    func add(to operations: Operations) {
        operations.answerInTurn(RegisterApp.self, for: .administrator) { request, _ in try await register(request) }
        operations.lookUp(ListApps.self, for: .administrator) { request, _ in try await list(request) }
        operations.answerInTurn(IssueAccessKey.self, for: .administrator) { request, _ in try await issueKey(request) }
        operations.answer(IssueTicket.self, for: .administrator) { request, _ in
            let registration = try registry.apps.app(request.bundleID).registration
            if registration.hasSandboxedProgram { try prepareSandbox(registration.bundleID) }
            return IssuedTicket(registration: registration, ticket: try tickets.ticket(for: registration))
        }
    }

    private func register(_ request: RegisterApp) async throws -> AppSummary {
        let bundleID = request.bundleID
        let entitlement =
            request.manifest?.entitlement ?? registry.apps[bundleID]?.registration.entitlement
            ?? .standard(for: bundleID)
        try await installer.maintenance.finishWork(on: .app(bundleID))
        // Registering grants it, so an app that is registered without it has had it withdrawn.
        let wasWithdrawn =
            !registry.entitlements.contains(entitlement)
            && registry.apps.bundleIDs(withEntitlement: entitlement.id).contains {
                registry.apps[$0]?.isEntitled == false
            }
        try await installer.register(request, granting: true)
        if wasWithdrawn {
            audit.record(.entitlementChanged, app: bundleID, "Granted \(entitlement) again by registering.")
        }
        var answer = summary(of: try registry.apps.app(bundleID))
        answer.isEntitledAgain = wasWithdrawn
        return answer
    }

    private func list(_ request: ListApps) async throws -> [AppSummary] {
        func selection() throws -> [AppRecord] {
            try request.bundleID.map { [try registry.apps.app($0)] } ?? Array(registry.apps.all)
        }
        await registry.lookForPrograms(of: try selection().map(\.bundleID))
        return try selection().sorted { $0.bundleID < $1.bundleID }.map(summary)
    }

    private func summary(of app: AppRecord) -> AppSummary {
        var summary = AppSummary(
            registration: app.registration, user: app.user, isInstalled: app.isInstalled,
            isEntitled: app.isEntitled, isLockedOut: app.standing.isLockedOut, isBlocked: app.block != nil,
            invalidPermissions: app.registration.permissions.filter { !registrar.isValid($0, for: app.registration) },
            pids: clients.accounts[app.bundleID]?.pids ?? [])
        summary.violation = app.violation?.text
        if app.awaitsApproval { summary.awaitsApproval = true }
        return summary
    }

    private func issueKey(_ request: IssueAccessKey) async throws -> IssuedKey {
        let lifetime = request.lifetimeSeconds.map { Duration.seconds(min(max(0, $0), Int(Int32.max))) }
        let user = try Identifier.normalized(user: request.user)
        let bundleID = try registry.apps.app(request.bundleID).bundleID
        let key = try await accessKeys.issue(
            .access, for: bundleID, user: user, lifetime: lifetime ?? Limits.accessKeyLifetime)
        audit.record(.accessKeyIssued, app: bundleID, "For \(user).")
        return key
    }
}
