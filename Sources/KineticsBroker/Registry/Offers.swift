import KineticsCatalog
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// What discovery finds: the apps and servers that provide services, and the user's choices among them.
final class Offers {
    /// Reports the user to whom discovery could now answer differently, or nil for all users.
    let changes: Changes<String?> = Changes()
    /// The chosen provider's bundle ID, by service ID.
    private let defaults: Stored<[String: String]>
    private let registry: Registry
    private let policies: PolicyKeeper
    private let disk: Disk
    private var providersByService: Index = Index()
    private var appRevisionsByUser: [String: Int] = [:]
    /// That of the servers and the defaults, which are the same for all users.
    private var sharedRevision: Int = 0

    init(registry: Registry, policies: PolicyKeeper, database: Database) throws {
        self.registry = registry
        self.policies = policies
        disk = database.disk
        defaults = try Stored("defaultProviders", in: database, default: [:])
        for app in registry.apps.all { set(app, isListed: true) }
        reviseShared()
        registry.appChanges.subscribe(self) { $0.apply($1) }
        policies.changes.subscribe(self) { offers, _ in offers.reviseShared() }
    }

    /// Changes whenever discovery could answer this user differently.
    func revision(for user: String) -> Int { (appRevisionsByUser[user] ?? 0) ^ sharedRevision }

    /// The providers that `user` can reach, or that anyone can, with the user's choice first.
    func discover(_ wanted: ServiceRequirement?, for user: String?) async throws -> Discovery {
        func isWanted(_ services: [ServiceKey]) -> Bool { services.contains { wanted?.isMet(by: $0) ?? true } }
        let bundleIDs = wanted.map { Array(providersByService[$0.id]) } ?? registry.apps.all.map(\.bundleID)
        // Nothing tells the broker that a program has been deleted, so this is when other apps hear of it.
        await registry.lookForPrograms(of: bundleIDs)
        let candidates = bundleIDs.compactMap { registry.apps[$0] }.filter { isWanted($0.registration.services) }
        let offered = candidates.filter { $0.userOfferedTo != nil && (user == nil || user == $0.userOfferedTo) }
        // A package that has just been installed must not take a service away from the apps that provide it already.
        let found =
            offered.isEmpty && wanted != nil ? candidates.filter { $0.awaitsApproval && $0.canBeOffered } : offered
        let chosen = wanted.flatMap { defaults.value[$0.id] }
        let servers = policies.policy.serverProviders.filter { isWanted($0.services.compactMap(\.key)) }
        return try await disk.run {
            let apps = found.map { ServiceProvider($0.registration, isDefault: $0.bundleID == chosen) }
            let others = apps.filter { $0.address != chosen }.sorted { $0.address < $1.address }
            return Discovery(apps: apps.filter { $0.address == chosen } + others, servers: servers)
        }
    }

    func setDefault(_ bundleID: String?, for service: String) async throws {
        if let bundleID {
            let services = try registry.apps.app(bundleID).registration.services
            guard services.contains(where: { $0.id == service }) else {
                throw try ServiceKey(id: service, version: .initial).notFound(in: bundleID, among: services)
            }
        }
        var changed = defaults.value
        changed[service] = bundleID
        try await defaults.set(changed)
        reviseShared()
    }

    func forgetDefaults(of bundleID: String) async throws {
        guard defaults.value.values.contains(bundleID) else { return }
        try await defaults.set(defaults.value.filter { $0.value != bundleID }, usingReserve: true)
        reviseShared()
    }

    private func apply(_ change: Registry.AppChange) {
        // Most changes, such as a block, leave the offer as it was, and working out its revision costs a hash.
        let isSameOffer =
            change.old?.revision == change.new?.revision && change.old?.userOfferedTo == change.new?.userOfferedTo
        guard !isSameOffer else { return }
        let users = Set([change.old, change.new].compactMap { $0?.userOfferedTo })
        let before = users.map(revision)
        if let old = change.old { set(old, isListed: false) }
        if let new = change.new { set(new, isListed: true) }
        for (user, earlier) in zip(users, before) where revision(for: user) != earlier { changes.report(user) }
    }

    private func set(_ app: AppRecord, isListed: Bool) {
        for service in app.registration.services {
            providersByService.set(app.bundleID, under: service.id, isListed: isListed)
        }
        guard let user = app.userOfferedTo else { return }
        appRevisionsByUser[user, default: 0] ^= Revision.of(ServiceProvider(app.registration, isDefault: false))
    }

    private func reviseShared() {
        let revised = Revision.of(policies.policy.serverProviders) ^ Revision.of(defaults.value)
        guard revised != sharedRevision else { return }
        sharedRevision = revised
        changes.report(nil)
    }
}

extension AppRecord {
    /// The user whose apps can discover this one. Nil where it provides nothing, or cannot be called.
    fileprivate var userOfferedTo: String? { canBeOffered ? user : nil }

    fileprivate var canBeOffered: Bool {
        !registration.services.isEmpty && isEntitled && !standing.isLockedOut && isInstalled
    }
}
