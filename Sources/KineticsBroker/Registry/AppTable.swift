import KineticsCatalog
import KineticsModel
import KineticsProtocol

/// The registered apps as of one moment. No look-up that succeeds depends on how many there are.
struct AppTable {
    /// Bundle IDs that have a container and no registration, so that an error can say that the data is still there.
    var unregisteredContainers: Set<String> = []
    private(set) var sandboxed: Set<String> = []
    private var records: [String: AppRecord] = [:]
    private var byLowercaseID: Index = Index()
    private var byLowercaseScheme: Index = Index()
    private var byEntitlementID: Index = Index()
    private var byTopic: Index = Index()
    private var byDropIn: Index = Index()

    var all: some Collection<AppRecord> { records.values }

    subscript(bundleID: String) -> AppRecord? {
        get { records[bundleID] }
        set {
            if let old = records[bundleID] { index(old.registration, isListed: false) }
            records[bundleID] = newValue
            if let newValue { index(newValue.registration, isListed: true) }
        }
    }

    func app(_ bundleID: String) throws -> AppRecord {
        if let app = records[bundleID] { return app }
        if unregisteredContainers.contains(bundleID) {
            throw AppKineticsError(
                .applicationNotFound,
                "No app \(bundleID.quoted) is registered, but its container is here, and keeps its data.\nTo get it back, activate the app again after: appkinetics app register --bundle-id \(bundleID)\nTo destroy it, run: appkinetics app remove \(bundleID) --wipe"
            )
        }
        if let builtIn = BuiltInApp(bundleID: bundleID) { throw builtIn.notSetUp }
        let provider = records.values.first { $0.registration.services.contains { $0.id == bundleID } }?.bundleID
        let hint =
            provider.map { " That is a service, which \($0) provides." }
            ?? bundleID.nearest(among: records.keys).map { " Did you mean \($0)?" } ?? ""
        throw AppKineticsError(
            .applicationNotFound,
            "No app \(bundleID.quoted) is registered.\(hint)\nSee the apps with: appkinetics app list")
    }

    /// The app with this bundle ID, or else with this URL scheme. With a colon after it, it can only be a scheme.
    func app(at address: String) throws -> AppRecord {
        if let app = records[address] { return app }
        let scheme = URLScheme.bare(address)
        if let owner = owner(ofScheme: scheme) { return try app(owner) }
        guard scheme != address || URLScheme.isShared(scheme) else { return try app(address) }
        let cause =
            URLScheme.isShared(scheme)
            ? "All apps share the URL scheme \(scheme.quoted), so it names none."
            : "No app owns the URL scheme \(scheme.quoted)."
        throw AppKineticsError(
            .applicationNotFound,
            "\(cause)\nGive an app a scheme with: appkinetics app register --bundle-id ID --scheme NAME")
    }

    func bundleIDs(withEntitlement id: String) -> Set<String> { byEntitlementID[id] }

    func bundleIDs(launchedFor topic: String) -> Set<String> { byTopic[topic] }

    func bundleIDs(following dropIn: String) -> Set<String> { byDropIn[dropIn] }

    /// Those for which any app is launched.
    var topics: some Collection<String> { byTopic.keys }

    /// Schemes and bundle IDs are both addresses, so neither may take over another app's.
    func clashes(with registration: AppRegistration) -> [(address: String, owner: String)] {
        let own = registration.bundleID
        return ([own] + registration.urlSchemes).filter { !URLScheme.isShared($0) }.compactMap { address in
            let namesake = address == own ? nil : byLowercaseID[address.lowercased()].first { $0 != own }
            guard let owner = namesake ?? owner(ofScheme: address), owner != own else { return nil }
            return (address, owner)
        }
    }

    private func owner(ofScheme scheme: String) -> String? {
        URLScheme.isShared(scheme) ? nil : byLowercaseScheme[scheme.lowercased()].first
    }

    private mutating func index(_ app: AppRegistration, isListed: Bool) {
        byLowercaseID.set(app.bundleID, under: app.bundleID.lowercased(), isListed: isListed)
        byEntitlementID.set(app.bundleID, under: app.entitlement.id, isListed: isListed)
        if isListed, app.sandbox != nil {
            sandboxed.insert(app.bundleID)
        } else {
            sandboxed.remove(app.bundleID)
        }
        if let path = app.dropIn { byDropIn.set(app.bundleID, under: path, isListed: isListed) }
        for topic in app.topics ?? [] where app.program != nil {
            byTopic.set(app.bundleID, under: topic, isListed: isListed)
        }
        for scheme in app.urlSchemes {
            byLowercaseScheme.set(app.bundleID, under: scheme.lowercased(), isListed: isListed)
        }
    }
}

/// Bundle IDs, by something that several apps may have in common.
struct Index {
    private var members: [String: Set<String>] = [:]

    var keys: some Collection<String> { members.keys }

    subscript(key: String) -> Set<String> { members[key] ?? [] }

    mutating func set(_ bundleID: String, under key: String, isListed: Bool) {
        if isListed {
            members[key, default: []].insert(bundleID)
        } else {
            members[key]?.remove(bundleID)
            if members[key]?.isEmpty == true { members[key] = nil }
        }
    }
}
