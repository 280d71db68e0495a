import KineticsCatalog
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// The policy in force: the defaults, under the user's settings, under the administrator's file.
final class PolicyKeeper {
    private static let managedPath: String = "/etc/appkinetics/policy.json"
    /// Lets an editor finish saving.
    private static let settling: Duration = .milliseconds(100)
    private static let pollWithoutInotify: Duration = .seconds(5)

    private(set) var policy: Policy
    /// Why the managed file, as it now stands, is not in force.
    private(set) var managedProblem: String?
    let appPolicies: Stored<[String: AppPolicy]>
    private let own: Stored<[String: Value]>
    /// The last good managed policy, kept so that a bad file cannot lift it, even across a restart.
    private let lastManaged: Stored<[String: Value]>
    private var managed: [String: Value]
    private let isDevelopment: Bool
    private var folderWatch: Watch?
    private var reload: Alarm?

    init(registry: Registry, isDevelopment: Bool) throws {
        own = try Stored("policy", in: registry, default: [:])
        lastManaged = try Stored("managedPolicy", in: registry, default: [:])
        appPolicies = try Stored("appPolicies", in: registry, default: [:])
        (managed, self.isDevelopment) = (lastManaged.value, isDevelopment)
        policy = try Self.combine(own.value, under: managed, isDevelopment: isDevelopment)
    }

    var report: PolicyReport {
        PolicyReport(settings: policy.settings, managedKeys: managed.keys.sorted(), managedProblem: managedProblem)
    }

    func change(_ request: ChangePolicy) throws {
        if !request.replacesAll, let key = request.settings.keys.first(where: managed.keys.contains) {
            throw AppKineticsError(
                .notAllowed,
                "The administrator has set \(key.quoted) in \(Self.managedPath), which overrides your policy.")
        }
        let given = request.replacesAll ? request.settings : own.value.merging(request.settings) { $1 }
        _ = try Policy(given.asValue)
        let settings = given.filter { $0.value != .null }
        _ = try Policy(settings.merging(managed) { $1 }.asValue)
        let combined = try Self.combine(settings, under: managed, isDevelopment: isDevelopment)
        try own.update { $0 = settings }
        policy = combined
    }

    /// Reads the managed file now, and again whenever it changes.
    func followManagedFile(on loop: EventLoop, audit: AuditLog, onChange: @escaping () -> Void) {
        let folder = Path.parent(of: Self.managedPath)
        let check: () -> Void = { [unowned self] in
            // The watch comes first, so that no change falls between it and the reading.
            folderWatch = try? Watch.folders([Files.exists(folder) ? folder : Path.parent(of: folder)], on: loop) {
                [unowned self] in
                reload?.set(noLaterThan: .now + Self.settling)
            }
            if folderWatch == nil { reload?.set(after: Self.pollWithoutInotify) }
            if readManagedFile(audit: audit) { onChange() }
        }
        reload = Alarm(on: loop, action: check)
        check()
    }

    func stop() {
        reload.take()?.cancel()
        folderWatch = nil
    }

    /// Whether the policy changed.
    private func readManagedFile(audit: AuditLog) -> Bool {
        do {
            let settings = try Document.reading(Self.managedPath, Self.managedSettings)
            managedProblem = nil
            guard settings != managed else { return false }
            (policy, managed) = (try Self.combine(own.value, under: settings, isDevelopment: isDevelopment), settings)
            // On a full disk it still applies.
            try? lastManaged.update { $0 = settings }
            audit.record(.policyChanged, app: nil, "Read \(Self.managedPath).")
            return true
        } catch {
            if managedProblem != "\(error)" {
                audit.record(.refused, app: nil, "The last good managed policy stays in force. \(error)")
            }
            managedProblem = "\(error)"
            return false
        }
    }

    private static func managedSettings() throws -> [String: Value] {
        guard try Files.status(managedPath) != nil else { return [:] }
        let file = try Files.openRegularFile(managedPath)
        guard case let status = try file.status().raw, status.st_uid == 0, status.st_mode & 0o022 == 0 else {
            throw AppKineticsError(
                .permissionDenied,
                "Only root may own and write it. Run: sudo chown root \(managedPath); sudo chmod 644 \(managedPath)")
        }
        let document = try Document.json(file.readToEnd(limit: Limits.documentBytes), source: managedPath)
        _ = try Policy(document)
        return try Fields(document).entries.filter { $0.value != .null }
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
