import KineticsCatalog
import KineticsContainer
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Registers apps, with their definitions and their right to work in the background. Call it within a turn to change
/// the home.
struct Installer {
    let home: Home
    let registry: Registry
    let policies: PolicyKeeper
    let definitions: Definitions
    let appPolicies: AppPolicies
    let registrar: Registrar
    let maintenance: Maintenance
    let disk: Disk
    let audit: any Auditing

    /// The registration that the request would make. It throws where that could not be made.
    func plan(_ request: RegisterApp) async throws -> AppRegistration {
        let existing = registry.apps[request.bundleID]?.registration
        // Definitions may be too large to read on the loop.
        var app = try await disk.run { try request.applied(to: existing) }
        _ = try displaced(by: app)
        // An installed file is followed all the same, since its package has already replaced the program.
        if app.dropIn == nil, let violation = policies.policy.compliance.violation(by: app, with: []), violation.wipes {
            throw AppKineticsError(.notAllowed, "\(app.bundleID) would be wiped at once. \(violation.text)")
        }
        try await checkSandboxes(with: app)
        if let added = request.file?.definitions, !added.isEmpty { try await definitions.checkRoom(for: added) }
        if let minutes = request.backgroundMinutes, minutes > 0, !registrar.hasSigned(.backgroundAuthorize, for: app) {
            let wanted = Permission(
                kind: .backgroundAuthorize, bundleID: app.bundleID, entitlementID: app.entitlement.id)
            app.permissions = app.permissions.filter { $0.kind != wanted.kind } + [try registrar.sign(wanted)]
        }
        return app
    }

    /// What the person should be asked before the request is carried out. Nil where an approved app gains nothing.
    func question(for request: RegisterApp) async throws -> String? {
        let minutes = appPolicies[request.bundleID]?.backgroundMinutes ?? 0
        let approved = registry.apps[request.bundleID].flatMap { $0.user == nil ? nil : $0.registration }
        let planned = try await plan(request)
        var wanted = AppPowers(of: planned, backgroundMinutes: request.backgroundMinutes ?? minutes)
        wanted.codePlace = try await view(of: planned)?.codePlace
        let question: String? =
            if let approved {
                wanted.question(beyond: AppPowers(of: approved, backgroundMinutes: minutes))
            } else {
                wanted.question(adding: try await inheritance(of: request.bundleID))
            }
        guard question?.utf8.count ?? 0 <= Limits.approvalBytes else {
            throw AppKineticsError(
                .limitExceeded,
                "What \(request.bundleID) asks for takes over \(Limits.approvalBytes.byteSize), which is too much for a prompt. Shorten its command or its lists."
            )
        }
        return question
    }

    /// Each step can be repeated, so the same request finishes one that was interrupted.
    func register(_ request: RegisterApp, granting: Bool) async throws {
        try await maintenance.finishWork(on: .app(request.bundleID))
        let app = try await plan(request)
        for bundleID in try displaced(by: app) { try await maintenance.unregister(bundleID) }
        // They come first, since the registration records that they have been added.
        try await addDefinitions(of: request, as: app)
        let wasSigned = registry.apps[app.bundleID].map {
            registrar.hasSigned(.backgroundAuthorize, for: $0.registration)
        }
        try await registry.register(app, granting: granting)
        let details = [app.version.map { "Version \($0.quoted)." }, app.dropIn.map { "From \($0.quoted)." }]
        audit.record(.registered, app: app.bundleID, details.compactMap { $0 }.joined(separator: " "))
        if let user = request.approvedUser, registry.apps[app.bundleID]?.awaitsApproval == true {
            try await approve(app.bundleID, for: user)
        }
        guard let minutes = request.backgroundMinutes else { return }
        if minutes > 0, wasSigned != true {
            audit.record(.permissionSigned, app: app.bundleID, Permission.Kind.backgroundAuthorize.rawValue)
        }
        var policy = appPolicies[app.bundleID] ?? AppPolicy()
        guard policy.backgroundMinutes != minutes else { return }
        policy.allowBackground(minutes: minutes)
        try await appPolicies.set(policy, for: app.bundleID)
        audit.record(.policyChanged, app: app.bundleID, "Set \(AppPolicy.backgroundAuthorizeKey.quoted).")
    }

    func approve(_ bundleID: String, for user: String) async throws {
        try await registry.changeStanding(of: bundleID) { $0.approvedUser = user }
        audit.record(.approved, app: bundleID, "For \(user).")
    }

    /// The apps that have one of its addresses, and must give way. Only a file that nobody has approved does, and only to
    /// the user's own registration.
    private func displaced(by app: AppRegistration) throws -> Set<String> {
        let clashes = registry.apps.clashes(with: app)
        let standing = clashes.first { app.dropIn != nil || registry.apps[$0.owner]?.awaitsApproval != true }
        guard let (address, owner) = standing else { return Set(clashes.map(\.owner)) }
        throw AppKineticsError(
            .notAllowed,
            "The address \(address.quoted) already belongs to \(owner), as its bundle ID or a URL scheme.\nChoose another, or register \(owner) again without that scheme."
        )
    }

    /// Throws where a sandbox would be no boundary. A file that nobody has approved keeps no other app from anything.
    private func checkSandboxes(with app: AppRegistration) async throws {
        _ = try await view(of: app)
        let apps = registry.apps
        let concerned = app.sandbox?.allowsWriting == true ? Array(apps.all) : apps.sandboxed.compactMap { apps[$0] }
        let others = concerned.filter { !$0.awaitsApproval }.map(\.registration)
        guard ([app] + others).contains(where: { $0.sandbox?.allowsWriting == true }) else { return }
        try await registry.inspector.run { [home] in
            try WritableFolders.check(app, running: AppCode(of: app), among: others, guarding: GuardedPlaces(of: home))
        }
    }

    private func view(of app: AppRegistration) async throws -> SandboxView? {
        guard let sandbox = app.sandbox else { return nil }
        return try await registry.inspector.run { [home] in
            try SandboxView(sandbox, running: AppCode(of: app), guarding: GuardedPlaces(of: home))
        }
    }

    /// What a new app would get from its bundle ID alone.
    private func inheritance(of bundleID: String) async throws -> [String] {
        let container = Container(bundleID: bundleID, in: home)
        let hasData = try await disk.run { (try? container.exists) == true }
        let isDelegate = policies.policy.authDelegates.contains(bundleID)
        return (hasData ? ["Gets: the data that an earlier app with this ID has left."] : [])
            + (isDelegate ? ["Becomes: an authentication delegate, which sees the password."] : [])
    }

    /// A drop-in adds only those that have changed, so that one which the user has replaced or removed stays so.
    private func addDefinitions(of request: RegisterApp, as app: AppRegistration) async throws {
        let earlier = app.dropIn == nil ? nil : registry.apps[app.bundleID]?.registration.definitions
        let unchanged = Set((earlier ?? [:]).values)
        let added = request.file?.definitions ?? []
        guard !added.isEmpty else { return }
        let wanted = try await disk.run { [present = definitions.documents] in
            added.filter { !present.contains($0) && !unchanged.contains(Revision.of(values: [$0])) }
        }
        for document in wanted {
            let key = try await definitions.add(document)
            audit.record(.serviceChanged, app: app.bundleID, "Added a definition of \(key).")
        }
    }
}
