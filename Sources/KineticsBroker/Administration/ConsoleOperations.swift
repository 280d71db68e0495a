import KineticsModel
import KineticsProtocol

/// What a management console would do to the home or to one app.
struct ConsoleOperations {
    let registry: Registry
    let accessKeys: AccessKeys
    let policies: PolicyKeeper
    let appPolicies: AppPolicies
    let registrar: Registrar
    let lock: LockKeeper
    let maintenance: Maintenance
    let audit: any Auditing

    func add(to operations: Operations) {
        operations.perform(LockHome.self, for: .administrator) { _, _ in try lockHome() }
        operations.performInTurn(ActOnApp.self, for: .administrator) { request, _ in try await act(request) }
        operations.answerInTurn(IssueUnlockKey.self, for: .administrator) { request, _ in try await issue(request) }
        operations.performInTurn(RedeemUnlockKey.self, for: .administrator) { request, _ in try await redeem(request) }
        operations.answerInTurn(ChangeEntitlement.self, for: .administrator) { request, _ in try await change(request) }
        operations.lookUp(ListEntitlements.self, for: .administrator) { _, _ in
            let all = policies.policy.serverEntitlements.union(registry.entitlements.all)
            return all.sorted { ($0.id, $0.version) < ($1.id, $1.version) }
        }
        operations.answerInTurn(SignPermission.self, for: .administrator) { request, _ in try await sign(request) }
        operations.answerInTurn(ChangeAppPolicy.self, for: .administrator) { request, _ in try await change(request) }
    }

    private func lockHome() throws {
        guard policies.policy.requiresPassword else {
            throw AppKineticsError(
                .notAllowed,
                "There is no password, so nothing can be locked.\nRequire one with: appkinetics policy set requirePassword true"
            )
        }
        lock.lock("On request.")
    }

    private func act(_ request: ActOnApp) async throws {
        if request.action != .wipe { try await maintenance.waitForRunningJob(on: .app(request.bundleID)) }
        let bundleID = try registry.apps.app(request.bundleID).bundleID
        switch request.action {
        case .wipe:
            try await maintenance.wipe(.wipe(bundleID: bundleID))
        case .lock:
            try await registry.changeStanding(of: bundleID, usingReserve: true) { $0.isLockedOut = true }
            audit.record(.remotelyLocked, app: bundleID, "")
        case .block:
            try await registry.changeStanding(of: bundleID) { try $0.setBlock(nil, text: request.message ?? "") }
            audit.record(.blocked, app: bundleID, "")
        case .unblock:
            try await registry.changeStanding(of: bundleID) { try $0.setBlock(nil, text: nil) }
            audit.record(.unblocked, app: bundleID, "")
        }
    }

    private func issue(_ request: IssueUnlockKey) async throws -> IssuedKey {
        let app = try registry.apps.app(request.bundleID)
        let user = app.activation?.user ?? "nobody"
        let key = try await accessKeys.issue(.unlock, for: app.bundleID, user: user, lifetime: Limits.accessKeyLifetime)
        audit.record(.unlockKeyIssued, app: app.bundleID, "For \(user).")
        return key
    }

    /// Lifts a remote lock, and allows more tries at the password.
    private func redeem(_ request: RedeemUnlockKey) async throws {
        let bundleID = try registry.apps.app(request.bundleID).bundleID
        let key = try await accessKeys.find(.unlock, typed: request.key, for: bundleID)
        let spending = AccessKeys.Spending(hash: key.hash, instance: RandomID())
        try key.checkIsUsable(as: .unlock, for: bundleID, by: spending.instance)
        try await registry.changeStanding(of: bundleID, spending: spending, usingReserve: true) {
            $0.isLockedOut = false
        }
        await lock.forgiveAttempts()
        audit.record(.remotelyUnlocked, app: bundleID, "")
    }

    /// Returns the apps that were wiped.
    private func change(_ request: ChangeEntitlement) async throws -> [String] {
        let id = request.id
        try Entitlement.checkID(id)
        _ = try request.version.map { try Entitlement.version($0.description) }
        let wipes = !request.isGranted && request.version == nil
        try await maintenance.finishWork(on: wipes ? .wholeHome : .entitlements)
        if request.isGranted {
            try await registry.grant(
                Entitlement(id: id, version: request.version ?? .initial), alone: request.version == nil)
            audit.record(.entitlementChanged, app: nil, "Granted \(id)\(request.version.map { "@\($0)" } ?? "").")
            return []
        }
        let granted = registry.entitlements.versions(of: id)
        let unknown = AppKineticsError(
            .invalidArgument, "There is no such entitlement to \(id). See them with: appkinetics entitlement list")
        if let version = request.version {
            guard granted.contains(version) else { throw unknown }
            try await registry.withdraw(id, version: version)
            audit.record(.entitlementChanged, app: nil, "Withdrew \(id)@\(version).")
            return []
        }
        let denied = registry.apps.bundleIDs(withEntitlement: id).sorted()
        guard !denied.isEmpty || !granted.isEmpty else { throw unknown }
        try await maintenance.wipe(.withdraw(entitlementID: id, wiping: denied))
        return denied
    }

    private func sign(_ request: SignPermission) async throws -> Permission {
        let app = try registry.apps.app(request.bundleID).registration
        let permission = try registrar.sign(
            Permission(kind: request.kind, bundleID: app.bundleID, entitlementID: app.entitlement.id))
        audit.record(.permissionSigned, app: app.bundleID, request.kind.rawValue)
        if request.embeds { try await registry.embed(permission) }
        return permission
    }

    private func change(_ request: ChangeAppPolicy) async throws -> AppPolicyReport {
        let bundleID = try registry.apps.app(request.bundleID).bundleID
        let current = appPolicies[bundleID]
        guard request.definition != nil || request.key != nil else {
            return AppPolicyReport(values: current?.values ?? [:])
        }
        guard var policy = request.definition ?? current else {
            throw AppKineticsError(
                .invalidArgument,
                "\(bundleID) has no policy definition.\nGive it one with: appkinetics app-policy define \(bundleID) FILE"
            )
        }
        let dropped = request.definition == nil ? [] : policy.inherit(from: current ?? AppPolicy())
        if let key = request.key { try policy.set(key, to: request.value ?? .null) }
        try await appPolicies.set(policy, for: bundleID)
        audit.record(.policyChanged, app: bundleID, request.key.map { "Set \($0.quoted)." } ?? "Defined.")
        return AppPolicyReport(values: policy.values, droppedOverrides: dropped)
    }
}
