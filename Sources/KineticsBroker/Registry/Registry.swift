import KineticsCatalog
import KineticsContainer
import KineticsModel
import KineticsProtocol
import KineticsSQLite
import KineticsSystem

/// The apps and their entitlements. Reads come from memory, and a change is on disk before memory has it.
///
/// Call the methods that write within a turn to change the home.
final class Registry {
    struct AppChange {
        let bundleID: String
        let old: AppRecord?
        let new: AppRecord?
    }

    let appChanges: Changes<AppChange> = Changes()
    let entitlementChanges: Changes<Void> = Changes()
    private(set) var apps: AppTable = AppTable()
    private(set) var entitlements: Entitlements
    let inspector: ProgramInspector
    private let database: Database
    private let home: Home
    private let commandLine: String?

    /// Every program counts as installed until `lookForPrograms` finds otherwise.
    init(database: Database, inspector: ProgramInspector, home: Home, commandLine: String?) throws {
        self.inspector = inspector
        self.database = database
        self.home = home
        self.commandLine = commandLine
        entitlements = try database.load { try Entitlements($0.setting(Entitlements.settingName) ?? []) }
        for var app in try database.load(Self.readApps) {
            if let own = app.registration.builtIn(runningFrom: commandLine) { app.registration = own }
            app.isEntitled = entitlements.contains(app.registration.entitlement)
            apps[app.bundleID] = app
        }
        apps.unregisteredContainers = Self.containers(in: home, besides: Set(apps.all.map(\.bundleID)))
    }

    // MARK: Apps

    /// Registers an app and, with `granting`, grants its entitlement, as one change.
    func register(_ requested: AppRegistration, granting: Bool) async throws {
        let registration = requested.builtIn(runningFrom: commandLine) ?? requested
        let grants = granting && !entitlements.contains(registration.entitlement)
        let setting = grants ? try entitlements.encoded(adding: registration.entitlement) : nil
        let isInstalled = await findPrograms(of: [registration]).values.first ?? true
        try await database.write { database in
            try Self.store(registration, in: database)
            if let setting { try database.setSetting(Entitlements.settingName, encoded: setting) }
        }
        if grants { try entitlements.grant(registration.entitlement) }
        var app = apps[registration.bundleID] ?? AppRecord(registration: registration)
        app.registration = registration
        app.isInstalled = isInstalled
        app.isEntitled = entitlements.contains(registration.entitlement)
        set(app, for: registration.bundleID)
        if grants { applyEntitlement(registration.entitlement.id) }
    }

    func embed(_ permission: Permission) async throws {
        var changed = try apps.app(permission.bundleID).registration
        changed.permissions = changed.permissions.filter { $0.kind != permission.kind } + [permission]
        try await database.write { [changed] in try Self.store(changed, in: $0) }
        change(permission.bundleID) { $0.registration = changed }
    }

    func remove(_ bundleID: String) async throws {
        try await database.write(usingReserve: true) {
            try $0.run("DELETE FROM apps WHERE bundle_id = ?", [.string(bundleID)])
        }
        set(nil, for: bundleID)
    }

    func activate(_ bundleID: String, _ activation: Activation, spending key: AccessKeys.Spending?) async throws {
        try await database.write { database in
            try key?.record(in: database)
            try database.run(
                "UPDATE apps SET user = ?, identity_key = ?, channel_key = ?, wrong_guesses = 0 WHERE bundle_id = ?",
                [
                    .string(activation.user), .blob(activation.identityKey), .blob(activation.channelKey),
                    .string(bundleID),
                ])
        }
        change(bundleID) { $0.activation = activation }
    }

    /// Changes memory alone, for an app whose container is about to go whether or not `deactivate` can be written.
    func forgetActivation(of bundleID: String) {
        change(bundleID) { app in
            app.activation = nil
            app.standing = Standing()
        }
    }

    func deactivate(_ bundleIDs: [String]) async throws {
        bundleIDs.forEach(forgetActivation)
        let sql =
            "UPDATE apps SET user = NULL, identity_key = NULL, channel_key = NULL, standing = NULL WHERE bundle_id = ?"
        try await database.write(usingReserve: true) { database in
            for bundleID in bundleIDs { try database.run(sql, [.string(bundleID)]) }
        }
    }

    func changeStanding(
        of bundleID: String, spending key: AccessKeys.Spending? = nil, usingReserve: Bool = false,
        _ body: (inout Standing) throws -> Void
    ) async throws {
        var standing = try apps.app(bundleID).standing
        try body(&standing)
        try await database.write(usingReserve: usingReserve) { [standing] database in
            try key?.record(in: database)
            try database.run(
                "UPDATE apps SET standing = ? WHERE bundle_id = ?", [.blob([UInt8](cbor: standing)), .string(bundleID)])
        }
        change(bundleID) { $0.standing = standing }
    }

    /// It writes nothing, so it needs no turn.
    func setViolation(_ violation: ComplianceRules.Violation?, of bundleID: String) {
        change(bundleID) { $0.violation = violation }
    }

    // MARK: Entitlements

    /// With `alone`, it takes the place of all other versions.
    func grant(_ entitlement: Entitlement, alone: Bool) async throws {
        let others = entitlements.all.filter { $0.id != entitlement.id || (!alone && $0 != entitlement) }
        try await replaceEntitlements(with: others + [entitlement], changing: entitlement.id, usingReserve: false)
    }

    /// With no version, it withdraws them all.
    func withdraw(_ id: String, version: Version?) async throws {
        let kept = entitlements.all.filter { $0.id != id || (version != nil && $0.version != version) }
        try await replaceEntitlements(with: kept, changing: id, usingReserve: version == nil)
    }

    private func replaceEntitlements(with list: [Entitlement], changing id: String, usingReserve: Bool) async throws {
        let changed = try await database.disk.run { try Entitlements(list) }
        try await database.write(usingReserve: usingReserve) {
            try $0.setSetting(Entitlements.settingName, encoded: changed.encoded())
        }
        entitlements = changed
        applyEntitlement(id)
    }

    // MARK: What changes on disk unannounced

    /// Looks whether these apps' programs are still there. It writes nothing, so it needs no turn.
    func lookForPrograms(of bundleIDs: [String]) async {
        let findings = await findPrograms(of: bundleIDs.compactMap { apps[$0]?.registration })
        for bundleID in bundleIDs {
            guard let app = apps[bundleID], let path = app.registration.program?.path, let isInstalled = findings[path],
                isInstalled != app.isInstalled
            else { continue }
            change(bundleID) { $0.isInstalled = isInstalled }
        }
    }

    func lookForUnregisteredContainers() async throws {
        let registered = Set(apps.all.map(\.bundleID))
        apps.unregisteredContainers = try await database.disk.run { [home] in
            Self.containers(in: home, besides: registered)
        }
    }

    // MARK: Memory

    private func change(_ bundleID: String, _ body: (inout AppRecord) -> Void) {
        guard var app = apps[bundleID] else { return }
        body(&app)
        set(app, for: bundleID)
    }

    private func set(_ app: AppRecord?, for bundleID: String) {
        let old = apps[bundleID]
        apps[bundleID] = app
        appChanges.report(AppChange(bundleID: bundleID, old: old, new: app))
    }

    private func applyEntitlement(_ id: String) {
        for bundleID in apps.bundleIDs(withEntitlement: id) {
            guard let app = apps[bundleID] else { continue }
            let isEntitled = entitlements.contains(app.registration.entitlement)
            if isEntitled != app.isEntitled { change(bundleID) { $0.isEntitled = isEntitled } }
        }
        entitlementChanges.report(())
    }

    // MARK: Disk

    /// Whether each program is there, by its path.
    private func findPrograms(of registrations: [AppRegistration]) async -> [String: Bool] {
        await inspector.findPrograms(at: Set(registrations.compactMap { $0.program?.path }))
    }

    private static func store(_ registration: AppRegistration, in database: SQLiteConnection) throws {
        try database.run(
            "INSERT INTO apps (bundle_id, registration) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET registration = ?2",
            [.string(registration.bundleID), .blob([UInt8](cbor: registration))])
    }

    private static func readApps(from database: SQLiteConnection) throws -> [AppRecord] {
        try database.run("SELECT registration, user, identity_key, channel_key, standing FROM apps").map { row in
            let activation = row[1].string.map {
                Activation(user: $0, identityKey: row[2].blob, channelKey: row[3].blob)
            }
            var app = AppRecord(registration: try row[0].blob.decodeCBOR(), activation: activation)
            if row[4] != .null { app.standing = try row[4].blob.decodeCBOR() }
            return app
        }
    }

    private static func containers(in home: Home, besides registered: Set<String>) -> Set<String> {
        let others = Set((try? home.containerNames()) ?? []).subtracting(registered)
        return others.filter { (try? Container(bundleID: $0, in: home).exists) == true }
    }
}
