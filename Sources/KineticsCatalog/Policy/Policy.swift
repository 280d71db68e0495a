import KineticsModel
import KineticsProtocol

/// The rules of a home. docs/reference/policy.md describes each key.
package struct Policy: Sendable {
    package static let defaults: [String: Value] = [
        "authDelegates": [], "selfAuthFallback": true, "easyActivation": true,
        "requirePassword": true, "idleTimeout": 1800, "maxWrongPasswords": 10,
        "minPasswordLength": 4, "passwordNeedsDigit": false, "passwordNeedsMixedCase": false,
        "passwordNeedsSymbol": false,
        "preventDataLeakageOut": false, "preventDataLeakageIn": false, "appConfig": [:],
        "accessRules": [], "disabled": [], "auditCalls": [], "serverProviders": [],
        "compliance": [], "passwordOnForeground": false, "detailedLogs": "allowed",
    ]

    /// Every key with the value in force.
    package let settings: [String: Value]
    package let authDelegates: [String]
    package let selfAuthFallback: Bool
    package let allowsEasyActivation: Bool
    package let requiresPassword: Bool
    /// Nil if apps never lock when idle.
    package let idleTimeout: Duration?
    /// Zero means that there is no limit.
    package let maximumWrongPasswords: Int
    package let passwordRules: PasswordRules
    package let preventsDataLeakageOut: Bool
    package let preventsDataLeakageIn: Bool
    /// The keys are bundle IDs or entitlement IDs.
    package let appConfigurations: [String: AppConfiguration]
    package let access: AccessRules
    package let auditedCalls: AuditedCalls
    package let serverProviders: [ServerProvider]
    package let compliance: ComplianceRules
    package let needsPasswordOnForeground: Bool
    /// Nil where apps may turn them on.
    package let hasDetailedLogs: Bool?

    /// Checks the whole document, so that a bad one changes nothing. What it leaves out has its default.
    package init(_ document: Value) throws {
        let given = try Fields(document, known: Self.defaults.keys.sorted())
        settings = Self.defaults.merging(given.entries) { $1 == .null ? $0 : $1 }
        let fields = try Fields(.dictionary(settings))
        func flag(_ key: String) throws -> Bool { try fields.bool(key) == true }
        authDelegates = try Self.delegates(in: fields)
        selfAuthFallback = try flag("selfAuthFallback")
        allowsEasyActivation = try flag("easyActivation")
        requiresPassword = try flag("requirePassword")
        guard requiresPassword || authDelegates.isEmpty else {
            throw fields.problem(
                "authDelegates",
                "cannot be combined with \"requirePassword\": false, as a delegate would have nothing to ask. Change one of them."
            )
        }
        idleTimeout = try fields.count("idleTimeout").flatMap { $0 == 0 ? nil : .seconds($0) }
        maximumWrongPasswords = try fields.count("maxWrongPasswords") ?? 0
        passwordRules = try PasswordRules(
            minimumLength: fields.count("minPasswordLength", in: 1...256) ?? 1,
            requiresDigit: flag("passwordNeedsDigit"), requiresMixedCase: flag("passwordNeedsMixedCase"),
            requiresSymbol: flag("passwordNeedsSymbol"))
        preventsDataLeakageOut = try flag("preventDataLeakageOut")
        preventsDataLeakageIn = try flag("preventDataLeakageIn")
        appConfigurations = try Self.configurations(in: Fields(fields["appConfig"] ?? [:], at: "appConfig"))
        access = try AccessRules(fields)
        auditedCalls = try AuditedCalls(fields)
        compliance = try ComplianceRules(fields)
        needsPasswordOnForeground = try flag("passwordOnForeground") && requiresPassword
        let detailedLogs = try fields.optional("detailedLogs", #""on", "off" or "allowed""#) { value in
            ["on", "off", "allowed"].first { $0 == value.string?.trimmed }
        }
        hasDetailedLogs = detailedLogs == "allowed" ? nil : detailedLogs == "on"
        serverProviders = try fields.objects(
            "serverProviders", known: ["entitlementID", "entitlementVersion", "name", "services", "servers"]
        ).map { entry in
            let id = try entry.requiredString("entitlementID")
            let version = try entry.string("entitlementVersion")?.trimmed
            try entry.checking("entitlementID") { try Entitlement.checkID(id) }
            let services = try entry.strings("services") ?? []
            for key in ["services", "servers"] where try entry.array(key)?.isEmpty != false {
                throw entry.problem(key, "must list at least one.")
            }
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

    private static func delegates(in fields: Fields) throws -> [String] {
        let delegates = try fields.strings("authDelegates")?.map(\.trimmed) ?? []
        for bundleID in delegates { try fields.checking("authDelegates") { try Identifier.checkBundleID(bundleID) } }
        guard delegates.count <= 3, Set(delegates).count == delegates.count, !delegates.contains(Product.agentID) else {
            throw fields.problem(
                "authDelegates",
                "must name up to three different apps. For the built-in agent, use \"selfAuthFallback\".")
        }
        return delegates
    }

    private static func configurations(in apps: Fields) throws -> [String: AppConfiguration] {
        try apps.entries.reduce(into: [:]) { configurations, app in
            try apps.checking(app.key) { try Identifier.checkBundleID(app.key) }
            guard try CBORWriter.encode(app.value).count <= Limits.appSettingsBytes else {
                throw apps.problem(app.key, "is over \(Limits.appSettingsBytes >> 10) KiB.")
            }
            let fields = try Fields(app.value, at: apps.path(to: app.key), known: ["config", "servers"])
            var configuration = AppConfiguration()
            configuration.text = try fields.string("config")
            configuration.servers = try servers(in: fields)
            configurations[app.key] = configuration
        }
    }

    /// The servers of a cluster, sorted by priority.
    private static func servers(in fields: Fields) throws -> [AppServer] {
        try fields.objects("servers", known: ["server", "port", "priority"]).map { entry in
            guard let port = try entry.count("port", in: 1...65535) else { throw entry.problem("port", "is missing.") }
            let host = try entry.requiredString("server")
            guard host.allSatisfy({ $0.isLetter || $0.isNumber || ".-_:[]".contains($0) }) else {
                throw entry.problem("server", "must be a host name or an address, with no scheme or path.")
            }
            return AppServer(
                server: host, port: port,
                priority: try entry.count("priority", in: 1...1000) ?? 1)
        }.sorted { $0.priority < $1.priority }
    }
}
