import KineticsModel
import KineticsProtocol
import KineticsSystem

extension Verb {
    static let appRegister: Verb = Verb(
        name: "app register", summary: "Register an app, or change its registration.",
        operands: [.optional("MANIFEST")],
        options: [
            .bundleID, .set,
            Option("--scheme", value: "NAME", help: "A URL scheme that it owns, besides the manifest's.").repeating,
            Option("--provides", value: "SERVICE[@VERSION]", help: "A service that it provides.").repeating,
            Option("--subscribes", value: "TOPIC", help: "A topic whose events it is launched for.").repeating,
            Option(
                "--exec", value: "PATH", help: "Its program, script or wrapper. What follows -- is then its arguments."),
            .worker,
            Option("--confined", help: "Send it private copies of attachments, as a sandboxed app should get."),
            Option(
                "--bypass-screen", value: "NAME", help: "A screen that Bypass Unlock may show, besides the manifest's."
            ).repeating,
            Option("--no-confined", help: "Undo --confined."),
            Option(
                "--idle-exit", value: "SECONDS",
                help:
                    "How long a launched script app stays without requests; 0 is for ever. The default is 60, and 0 for a worker."
            ),
        ],
        command: .optional("HANDLER"),
        details: """
            Without --exec it is a script app, whose requests HANDLER answers. Registering again keeps activation and data:
            omitted options keep their values, and lists are replaced. An empty value empties a list.
            """,
        example: "appkinetics app register --bundle-id com.example.echo --provides com.example.echo -- cat"
    ) { invocation in
        let arguments = invocation.arguments
        let isConfined = try confinement(from: arguments)
        var manifest: Manifest?
        if let path = arguments.optional(0) {
            guard path == "-" || Files.exists(path) else {
                throw AppKineticsError(
                    .fileNotFound,
                    "There is no manifest \(path.quoted). To register an app without one, use: --bundle-id ID")
            }
            manifest = try await invocation.manifest(at: path)
        }
        guard manifest != nil || !arguments.has(Option.set.name) else {
            throw UsageError("--set is for a MANIFEST, and none was given.")
        }
        guard let bundleID = manifest?.bundleID ?? arguments.value(Option.bundleID.name) else {
            throw UsageError("Give a MANIFEST or --bundle-id ID.")
        }
        let definitions = try await invocation.definitions()
        var request = RegisterApp(
            bundleID: bundleID, manifest: manifest,
            urlSchemes: manifest.map { $0.urlSchemes + (arguments.all("--scheme") ?? []) } ?? arguments.all("--scheme"),
            services: try arguments.all("--provides")?.filter { !$0.isEmpty }.map { text in
                let wanted = try ServiceRequirement(text)
                return try wanted.key(or: definitions.newestVersion(of: wanted.id) ?? .initial)
            },
            program: try program(from: arguments),
            isConfined: isConfined,
            idleExitSeconds: try arguments.seconds("--idle-exit").map {
                Int(($0.nanoseconds + 999_999_999) / 1_000_000_000)
            },
            bypassScreens: manifest.map { $0.bypassScreens + (arguments.all("--bypass-screen") ?? []) }
                ?? arguments.all("--bypass-screen"))
        request.topics = arguments.all("--subscribes")?.filter { !$0.isEmpty }
        for topic in request.topics ?? [] { try Identifier.checkTopic(topic) }
        if arguments.has(Option.worker.name) {
            guard case .script = request.program else {
                throw UsageError("--worker needs its command after --, and no --exec.")
            }
            request.isWorker = true
        }
        if let path = request.program?.executable, let words = arguments.command {
            request.arguments = try ProgramArguments(words, of: path, in: Path.resolved("."))
            try await invocation.checkBrokerKeepsArguments(of: bundleID)
        }
        var app = try await invocation.ask(request)
        if request.topics?.isEmpty == false, app.registration.topics == nil {
            throw AppKineticsError(
                .unsupportedVersion,
                "\(bundleID) is registered without its topics, as the running broker is too old for them. Restart the broker, and register again."
            )
        }
        if request.isWorker == true, app.registration.isWorker != true {
            throw AppKineticsError(
                .unsupportedVersion,
                "\(bundleID) is registered with a handler, as the running broker is too old for workers. Restart the broker, and register again."
            )
        }
        let foreign = app.invalidPermissions.filter { $0.scheme == Permission.localScheme }
        for warning in (manifest?.warnings ?? []) + foreign.map(\.foreignWarning) { Console.say("Warning: \(warning)") }
        if let path = request.program?.executable, request.arguments == nil, Interpreter(locatedAt: path) != nil {
            Console.say(
                "Warning: \(path.quoted) is an interpreter, so any script that it runs can pass for \(bundleID).\nName the script with: appkinetics app register --bundle-id \(bundleID) --exec \(path.shellWord) -- SCRIPT"
            )
        }
        if app.isEntitledAgain == true {
            let entitlement = app.registration.entitlement
            Console.say(
                "Warning: the entitlement to \(entitlement.id) had been withdrawn, and registering has granted \(entitlement).\nWithdraw it again with: appkinetics entitlement withdraw \(entitlement)"
            )
        }
        if app.user == nil, try await activatesWithoutAsking(invocation) {
            // It is activated now and not on its first run, so that it can be discovered and launched.
            try await invocation.acting(through: invocation.authorizer(for: bundleID)) { _ in }
            app = try await invocation.app(bundleID)
        }
        return Output(json: app.json, text: "Registered \(app.registration.bundleID).")
    }

    /// Nil where the registration keeps what it has.
    private static func confinement(from arguments: Arguments) throws -> Bool? {
        switch (arguments.has("--confined"), arguments.has("--no-confined")) {
        case (false, false): nil
        case (true, false): true
        case (false, true): false
        case (true, true): throw UsageError("Give --confined or --no-confined, not both.")
        }
    }

    private static func activatesWithoutAsking(_ invocation: Invocation) async throws -> Bool {
        let status = try await invocation.ask(FetchStatus())
        return status.development && !status.locked
    }

    private static func program(from arguments: Arguments) throws -> Program? {
        switch (arguments.value("--exec"), arguments.command) {
        case (nil, nil): nil
        case (let path?, _): .executable(path: try locate(Files.isExecutable(path) ? Path.absolute(path) : path))
        case (nil, let handler?):
            .script(handler: [try locate(handler[0])] + handler.dropFirst(), folder: try Path.resolved("."))
        }
    }

    /// The absolute path of a program that the user named.
    static func locate(_ program: String) throws -> String {
        if let path = Path.program(named: program) { return path }
        guard try Files.status(program)?.isRegularFile == true else {
            throw AppKineticsError(
                .fileNotFound, "There is no program \(program.quoted). Check its name, or give its full path.")
        }
        let fix =
            Files.isExecutable(program)
            ? "Write it as ./\(program)" : "Make it executable with: chmod +x \(program.shellWord)"
        throw AppKineticsError(.permissionDenied, "\(program.quoted) cannot be run as it stands. \(fix)")
    }
}
