import KineticsModel
import KineticsProtocol
import KineticsSystem

extension Operations {
    /// What a management console would do.
    func addConsoleOperations() {
        perform(LockHome.self, for: .administrator) { _, _, broker in
            guard broker.policies.policy.requiresPassword else {
                throw AppKineticsError(
                    .notAllowed,
                    "There is no password, so nothing can be locked.\nRequire one with: appkinetics policy set requirePassword true"
                )
            }
            broker.lock.lock("On request.")
            broker.stateChanged()
        }
        perform(ActOnApp.self, for: .administrator) { request, _, broker in
            let bundleID = try broker.registry.app(request.bundleID).bundleID
            defer { broker.stateChanged() }
            switch request.action {
            case .lock: try broker.lockRemotely(bundleID)
            case .wipe: try broker.perform(.wipe(bundleID: bundleID), wiping: [bundleID])
            case .block, .unblock:
                try broker.registry.changeStanding(of: bundleID) {
                    try $0.setBlock(nil, text: request.action == .block ? request.message ?? "" : nil)
                }
                broker.audit.record(request.action == .block ? .blocked : .unblocked, app: bundleID, "")
            }
        }
        answer(IssueUnlockKey.self, for: .administrator) { request, _, broker in
            try Activator(broker: broker).issueUnlockKey(for: request.bundleID)
        }
        perform(RedeemUnlockKey.self, for: .administrator) { request, _, broker in
            try Activator(broker: broker).redeem(request)
        }
        answer(ChangeEntitlement.self, for: .administrator) { request, _, broker in try broker.change(request) }
        answer(ListEntitlements.self, for: .administrator) { _, _, broker in broker.catalog.allEntitlements }
        answer(SignPermission.self, for: .administrator) { request, _, broker in try broker.sign(request) }
        answer(ChangeAppPolicy.self, for: .administrator) { request, _, broker in try broker.change(request) }
    }
}

extension Broker {
    func lockRemotely(_ bundleID: String) throws {
        try registry.usingReserve { try registry.changeStanding(of: bundleID) { $0.isLockedOut = true } }
        audit.record(.remotelyLocked, app: bundleID, "")
        stateChanged()
    }

    /// Returns the apps that were wiped.
    fileprivate func change(_ request: ChangeEntitlement) throws -> [String] {
        try Entitlement.checkID(request.id)
        _ = try request.version.map { try Entitlement.version($0.description) }
        try maintenance.finishEarlierWork()
        let unknown = AppKineticsError(
            .invalidArgument,
            "There is no such entitlement to \(request.id). See them with: appkinetics entitlement list")
        if !request.isGranted, request.version == nil {
            let denied = registry.apps.values.filter { $0.registration.entitlement.id == request.id }.map(\.bundleID)
                .sorted()
            guard !denied.isEmpty || catalog.hasGranted(request.id) else { throw unknown }
            try perform(.withdraw(entitlementID: request.id, wiping: denied), wiping: denied)
            return denied
        }
        try catalog.changeEntitlements { entitlements in
            let others = entitlements.filter { $0.id != request.id || $0.version != request.version ?? $0.version }
            guard request.isGranted || others.count < entitlements.count else { throw unknown }
            entitlements =
                others + (request.isGranted ? [Entitlement(id: request.id, version: request.version ?? .initial)] : [])
        }
        audit.record(
            .entitlementChanged, app: nil,
            "\(request.isGranted ? "Granted" : "Withdrew") \(request.id)\(request.version.map { "@\($0)" } ?? "").")
        stateChanged()
        return []
    }

    fileprivate func sign(_ request: SignPermission) throws -> Permission {
        var registration = try registry.app(request.bundleID).registration
        let permission = try Privileges(broker: self).sign(
            Permission(kind: request.kind, bundleID: registration.bundleID, entitlementID: registration.entitlement.id))
        audit.record(.permissionSigned, app: registration.bundleID, request.kind.rawValue)
        guard request.embeds else { return permission }
        registration.permissions = registration.permissions.filter { $0.kind != request.kind } + [permission]
        try registry.register(registration)
        stateChanged()
        return permission
    }

    fileprivate func change(_ request: ChangeAppPolicy) throws -> AppPolicyReport {
        let bundleID = try registry.app(request.bundleID).bundleID
        let current = policies.appPolicies.value[bundleID]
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
        guard try CBORWriter.encode(policy.values).count <= Limits.appSettingsBytes else {
            throw AppKineticsError(
                .limitExceeded, "An app's settings may take \(Limits.appSettingsBytes.byteSize) at most. Shorten some.")
        }
        try policies.appPolicies.update { $0[bundleID] = policy }
        audit.record(.policyChanged, app: bundleID, request.key.map { "Set \($0.quoted)." } ?? "Defined.")
        stateChanged()
        return AppPolicyReport(values: policy.values, droppedOverrides: dropped)
    }
}
