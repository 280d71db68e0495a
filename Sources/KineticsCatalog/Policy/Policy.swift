import KineticsModel

/// The rules of a home. docs/policy.md describes each key.
package struct Policy: Sendable {
    package static let defaults: [String: Value] = [
        "accessRules": [], "disabled": [], "serverProviders": [],
    ]

    /// Every key with the value in force.
    package let settings: [String: Value]
    package let access: AccessRules
    package let serverProviders: [ServerProvider]

    /// Checks the whole document, so that a bad one changes nothing. What it leaves out has its default.
    package init(_ document: Value) throws {
        let given = try Fields(document, known: Self.defaults.keys.sorted())
        settings = Self.defaults.merging(given.entries) { $1 == .null ? $0 : $1 }
        let fields = try Fields(.dictionary(settings))
        access = try AccessRules(fields)
        serverProviders = try fields.objects(
            "serverProviders", known: ["entitlementID", "entitlementVersion", "name", "services", "servers"]
        ).map { entry in
            let (id, version) = (
                try entry.requiredString("entitlementID"), try entry.string("entitlementVersion")?.trimmed
            )
            try entry.checking("entitlementID") { try Entitlement.checkID(id) }
            let services = try entry.strings("services") ?? []
            return ServerProvider(
                entitlementID: id,
                entitlementVersion: try entry.checking("entitlementVersion") {
                    try version.map(Entitlement.version) ?? .initial
                }.description,
                name: try entry.string("name") ?? id,
                services: try entry.checking("services") {
                    try services.map { ProvidedService(try ServiceRequirement($0).key(or: .initial)) }
                },
                servers: try Self.servers(in: entry))
        }
    }

    /// A cluster, best first.
    static func servers(in fields: Fields) throws -> [AppServer] {
        try fields.objects("servers", known: ["server", "port", "priority"]).map { entry in
            guard let port = try entry.count("port", in: 1...65535) else { throw entry.problem("port", "is missing.") }
            return AppServer(
                server: try entry.requiredString("server"), port: port,
                priority: try entry.count("priority", in: 1...1000) ?? 1)
        }.sorted { $0.priority < $1.priority }
    }
}
