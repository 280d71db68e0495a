import KineticsModel
import KineticsProtocol

extension RegisterApp {
    /// The registration that it leads to. What it leaves out stays as it was.
    package func applied(to existing: AppRegistration?) throws -> AppRegistration {
        try Identifier.checkBundleID(bundleID)
        guard bundleID.lowercased() != Product.agentID else {
            throw AppKineticsError(.notAllowed, "\(bundleID) is the built-in agent. Choose another bundle ID.")
        }
        try BuiltInApp(bundleID: bundleID)?.checkIsUnchanged(by: self)
        var app = existing ?? AppRegistration(bundleID: bundleID, entitlement: .standard(for: bundleID))
        if let manifest {
            app.entitlement = manifest.entitlement
            app.name = manifest.name ?? app.name
            app.version = manifest.version
            app.permissions = manifest.permissions
            app.bypassPolicySetting = manifest.bypassPolicySetting
        }
        if let file { try app.follow(file) }
        applyOptions(to: &app)
        try applySandbox(to: &app)
        try app.normalize()
        try BuiltInApp.checkNoneIsImitated(by: app)
        let isSameProgram = app.program == existing?.program && app.arguments == existing?.arguments
        if !isSameProgram { app.programID = app.program?.executable == nil ? nil : RandomID() }
        return app
    }

    private func applyOptions(to app: inout AppRegistration) {
        app.dropIn = dropIn
        app.name = name ?? app.name
        app.icon = icon ?? app.icon
        app.bypassScreens = bypassScreens ?? app.bypassScreens
        app.urlSchemes = urlSchemes ?? app.urlSchemes
        app.idleExitSeconds = idleExitSeconds ?? app.idleExitSeconds
        if let services {
            app.services = services
            app.unversioned = unversioned
        }
        app.topics = topics ?? app.topics
        app.isConfined = isConfined ?? app.isConfined
        if let backgroundMinutes { app.worksInBackground = backgroundMinutes > 0 ? true : nil }
        if let program {
            app.program = program
            app.arguments = program.executable == nil ? nil : arguments
            app.isWorker = isWorker
        }
    }

    private func applySandbox(to app: inout AppRegistration) throws {
        if let isSandboxed { app.sandbox = isSandboxed ? app.sandbox ?? Sandbox(allowing: []) : nil }
        if let allowances { app.sandbox?.allowances = allowances }
        app.uses = uses ?? app.uses
        guard app.sandbox != nil || allowances?.isEmpty != false else {
            throw AppKineticsError(.invalidArgument, "\(bundleID) has no sandbox to allow anything in. Add --sandbox.")
        }
        guard app.sandbox == nil || isConfined != false else {
            throw AppKineticsError(.invalidArgument, "\(bundleID) is sandboxed, and so confined. Add --no-sandbox.")
        }
    }
}

extension AppRegistration {
    fileprivate mutating func follow(_ file: AppDescription) throws {
        name = file.name
        version = file.version
        icon = file.icon
        program = file.program
        arguments = file.arguments
        isWorker = file.isWorker ? true : nil
        services = file.services
        unversioned = file.unversioned
        topics = file.topics
        urlSchemes = file.urlSchemes
        idleExitSeconds = file.idleExitSeconds
        sandbox = file.sandbox
        uses = file.uses.isEmpty ? nil : file.uses
        let parsed = try file.definitions.map { try ServiceDefinition($0) }
        let revisions = parsed.map { ($0.key.description, Revision.of(values: [$0.document])) }
        definitions = revisions.isEmpty ? nil : Dictionary(revisions) { $1 }
        let described = Set(parsed.flatMap(\.topics.keys))
        definedTopics = described.isEmpty ? nil : described.sorted()
    }

    /// Checks its lists, and gives each thing one spelling, so that the same app has the same revision.
    fileprivate mutating func normalize() throws {
        urlSchemes = try URLScheme.list(urlSchemes)
        services = services.withoutRepeats()
        let listed = topics ?? []
        try listed.forEach(Identifier.checkTopic)
        guard listed.count <= Limits.topicsPerApp else { throw Interest.tooMany }
        topics = listed.isEmpty ? nil : Set(listed).sorted()
        if name == "" { name = nil }
        if icon == "" { icon = nil }
        if sandbox != nil { isConfined = true }
        let allowances = sandbox?.allowances.withoutRepeats() ?? []
        sandbox?.allowances = allowances
        uses = uses?.withoutRepeats()
        try uses?.forEach(Identifier.checkServiceID)
        if uses?.isEmpty == true { uses = nil }
        guard max(allowances.count, uses?.count ?? 0) <= Limits.sandboxListEntries else {
            throw AppKineticsError(
                .limitExceeded, "--allow and --uses can each be given \(Limits.sandboxListEntries) times at most.")
        }
    }
}
