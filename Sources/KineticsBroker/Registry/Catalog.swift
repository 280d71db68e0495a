import KineticsCatalog
import KineticsCrypto
import KineticsModel
import KineticsProtocol

/// Services and who provides them: definitions, entitlements, the user's defaults, and discovery.
final class Catalog {
    private let entitlements: Stored<[Entitlement]>
    private let definitions: Stored<[Value]>
    /// The chosen provider's bundle ID, by service ID.
    private let defaults: Stored<[String: String]>
    private let registry: Registry
    private let policies: PolicyKeeper
    private(set) var definitionsRevision: Int = 0
    private var offerRevisions: [String: Int] = [:]
    private var knownEntitlementsRevision: Int?

    init(registry: Registry, policies: PolicyKeeper) throws {
        (self.registry, self.policies) = (registry, policies)
        entitlements = try Stored("entitlements", in: registry, default: [])
        definitions = try Stored("definitions", in: registry, default: [])
        defaults = try Stored("defaultProviders", in: registry, default: [:])
        definitionsRevision = revision(of: definitions.value)
    }

    // MARK: Definitions

    var addedDefinitions: [Value] { definitions.value }

    /// Replaces the user's definition of a service version, or with nil removes it.
    func setDefinition(_ document: Value?, of key: ServiceKey) throws {
        try definitions.update { documents in
            let others = documents.filter { (try? ServiceDefinition($0))?.key != key }
            guard document != nil || others.count < documents.count else {
                throw AppKineticsError(
                    .serviceNotFound,
                    "No definition of \(key) has been added, and a built-in one cannot be removed. See them with: appkinetics service list"
                )
            }
            documents = others + (document.map { [$0] } ?? [])
            // Every app fetches them all.
            guard try [UInt8](cbor: documents).count <= Limits.documentBytes else {
                throw AppKineticsError(
                    .limitExceeded,
                    "The added definitions would be over \(Limits.documentBytes >> 20) MiB together. Remove some with: appkinetics service remove"
                )
            }
        }
        definitionsRevision = revision(of: definitions.value)
    }

    // MARK: Discovery

    func isEntitled(_ app: AppRecord) -> Bool { entitlements.value.contains(app.registration.entitlement) }

    func hasGranted(_ id: String) -> Bool { entitlements.value.contains { $0.id == id } }

    /// Policy entitles the server providers that it lists.
    var allEntitlements: [Entitlement] {
        let servers = policies.policy.serverProviders.compactMap {
            try? Entitlement(id: $0.entitlementID, version: Version($0.entitlementVersion))
        }
        return Set(entitlements.value + servers).sorted { ($0.id, $0.version) < ($1.id, $1.version) }
    }

    var entitlementsRevision: Int {
        let known = knownEntitlementsRevision ?? revision(of: allEntitlements.map { .string($0.description) })
        knownEntitlementsRevision = known
        return known
    }

    /// Registers an app and grants its entitlement, as one change.
    func registerAndEntitle(_ registration: AppRegistration) throws {
        try entitlements.update(
            { $0.append(registration.entitlement) }, alongside: { try registry.register(registration) })
    }

    func changeEntitlements(_ change: (inout [Entitlement]) throws -> Void) throws { try entitlements.update(change) }

    func setDefault(_ bundleID: String?, for service: String) throws {
        if let app = try bundleID.map({ try registry.app($0) }),
            !app.registration.services.contains(where: { $0.id == service })
        {
            throw try ServiceKey(id: service, version: .initial).notFound(
                in: app.bundleID, among: app.registration.services)
        }
        try defaults.update { $0[service] = bundleID }
    }

    func forgetDefaults(of bundleID: String) throws {
        if defaults.value.values.contains(bundleID) { try defaults.update { $0 = $0.filter { $0.value != bundleID } } }
    }

    /// The providers that `user` can reach, or that anyone can, with the user's choice first.
    func discover(_ wanted: ServiceRequirement?, for user: String?) -> Discovery {
        func offers(_ services: [ServiceKey]) -> Bool { services.contains { wanted?.isMet(by: $0) ?? true } }
        let chosen = wanted.flatMap { defaults.value[$0.id] }
        let apps = registry.apps.values.filter { app in
            offers(app.registration.services) && app.activation != nil
                && user ?? app.activation?.user == app.activation?.user && isEntitled(app) && !app.standing.isLockedOut
                && app.isInstalled
        }
        return Discovery(
            apps: apps.map(\.registration).sorted {
                ($0.bundleID == chosen ? 0 : 1, $0.bundleID) < ($1.bundleID == chosen ? 0 : 1, $1.bundleID)
            }.map {
                ServiceProvider($0, isDefault: $0.bundleID == chosen)
            },
            servers: policies.policy.serverProviders.filter { offers($0.services.compactMap(\.key)) })
    }

    /// Changes whenever discovery could answer this user differently.
    func offerRevision(for user: String) -> Int {
        let known = offerRevisions[user] ?? currentOfferRevision(for: user)
        offerRevisions[user] = known
        return known
    }

    func hasStaleOffers(for user: String) -> Bool { offerRevision(for: user) != currentOfferRevision(for: user) }

    private func currentOfferRevision(for user: String) -> Int {
        revision(of: [
            (try? Value(encoding: discover(nil, for: user))) ?? .null, defaults.value.mapValues(Value.string).asValue,
        ])
    }

    func forgetRevisions() { (offerRevisions, knownEntitlementsRevision) = ([:], nil) }
}

/// A number that stands for some contents. It is the same in every broker, so a restart raises no update event.
func revision(of values: [Value]) -> Int {
    guard !values.isEmpty, let digest = try? Digest.sha256(Array(Value.array(values).description.utf8)) else {
        return 0
    }
    return digest.prefix(7).reduce(1) { $0 << 8 | Int($1) }
}
