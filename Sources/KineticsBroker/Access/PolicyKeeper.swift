import KineticsCatalog
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// The policy in force: the defaults, under the user's settings, under the administrator's file.
final class PolicyKeeper {
    let changes: Changes<Void> = Changes()
    private(set) var policy: Policy
    private let own: Stored<[String: Value]>
    /// The last good managed policy, kept so that a bad file cannot lift it, even across a restart.
    private let lastManaged: Stored<[String: Value]>
    private var managed: [String: Value]
    /// Why the managed file, as it now stands, is not in force.
    private var managedProblem: String?
    private var managedFile: ManagedPolicyFile?
    private let isDevelopment: Bool
    private let disk: Disk
    private let audit: any Auditing

    init(database: Database, turns: Turns, audit: any Auditing, isDevelopment: Bool, on loop: EventLoop) throws {
        self.isDevelopment = isDevelopment
        self.audit = audit
        disk = database.disk
        own = try Stored("policy", in: database, default: [:])
        lastManaged = try Stored("managedPolicy", in: database, default: [:])
        managed = lastManaged.value
        policy = try Self.combine(own.value, under: managed, isDevelopment: isDevelopment)
        managedFile = ManagedPolicyFile(on: loop) { [unowned self] in
            loop.spawn { [self] in
                try? await turns.take { try await rereadManagedFile() }
            }
        }
        // On a full disk the file still applies.
        if applyManaged(ManagedPolicyFile.read()) { try? lastManaged.setAndWait(managed) }
    }

    func stop() { managedFile.take()?.stop() }

    var report: PolicyReport {
        PolicyReport(settings: policy.settings, managedKeys: managed.keys.sorted(), managedProblem: managedProblem)
    }

    /// Call it within a turn to change the home.
    func change(_ request: ChangePolicy) async throws {
        if !request.replacesAll, let key = request.settings.keys.first(where: managed.keys.contains) {
            throw AppKineticsError(
                .notAllowed,
                "The administrator has set \(key.quoted) in \(ManagedPolicyFile.path), which overrides your policy.")
        }
        let given = request.replacesAll ? request.settings : own.value.merging(request.settings) { $1 }
        let settings = given.filter { $0.value != .null }
        // A policy may be megabytes long, which is too much to check on the loop.
        let combined = try await disk.run { [managed, isDevelopment] in
            _ = try Policy(given.asValue)
            _ = try Policy(settings.merging(managed) { $1 }.asValue)
            return try Self.combine(settings, under: managed, isDevelopment: isDevelopment)
        }
        try await own.set(settings)
        policy = combined
        changes.report(())
    }

    private func rereadManagedFile() async throws {
        let reading = try await disk.run { ManagedPolicyFile.read() }
        // It is written first, so that no policy is in force which a restart would lift. On a full disk it still applies.
        if case .success(let settings) = reading, settings != managed,
            (try? Self.combine(own.value, under: settings, isDevelopment: isDevelopment)) != nil
        {
            try? await lastManaged.set(settings)
        }
        if applyManaged(reading) { changes.report(()) }
    }

    /// Returns whether the policy has changed.
    private func applyManaged(_ reading: Result<[String: Value], any Error>) -> Bool {
        do {
            let settings = try reading.get()
            let isNew = settings != managed
            if isNew {
                policy = try Self.combine(own.value, under: settings, isDevelopment: isDevelopment)
                managed = settings
                audit.record(.policyChanged, app: nil, "Read \(ManagedPolicyFile.path).")
            }
            managedProblem = nil
            return isNew
        } catch {
            if managedProblem != "\(error)" {
                audit.record(.refused, app: nil, "The last good managed policy stays in force. \(error)")
            }
            managedProblem = "\(error)"
            return false
        }
    }

    private static func combine(_ own: [String: Value], under managed: [String: Value], isDevelopment: Bool) throws
        -> Policy
    {
        var settings = own.merging(managed) { $1 }
        let hasDelegates = settings["authDelegates"]?.array?.isEmpty == false
        // Where the two would together ask for delegates and no password, the user's half gives way.
        if hasDelegates, settings["requirePassword"] == false {
            settings[managed["requirePassword"] == nil ? "requirePassword" : "authDelegates"] = nil
        }
        if isDevelopment, !hasDelegates, settings["requirePassword"] == nil { settings["requirePassword"] = false }
        return try Policy(settings.asValue)
    }
}

extension Policy {
    /// Policy entitles the server providers that it lists.
    var serverEntitlements: Set<Entitlement> {
        Set(
            serverProviders.compactMap {
                try? Entitlement(id: $0.entitlementID, version: Version($0.entitlementVersion))
            })
    }
}
