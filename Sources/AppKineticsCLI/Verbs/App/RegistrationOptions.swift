import KineticsCatalog
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// The options that `app register` and `app add` share.
struct RegistrationOptions {
    static let all: [Option] = [
        .bundleID, .set,
        Option("--name", value: "TEXT", help: "Its name for people."),
        Option("--icon", value: "FILE", help: "Its icon: a file, or a name in the icon theme."),
        Option("--scheme", value: "NAME", help: "A URL scheme that it owns, besides the manifest's.").repeating,
        Option("--provides", value: "SERVICE[@VERSION]", help: "A service that it provides.").repeating,
        Option("--subscribes", value: "TOPIC", help: "A topic whose events it is launched for.").repeating,
        Option(
            "--exec", value: "PATH", help: "Its program, script or wrapper. What follows -- is then its arguments."),
        .worker,
        Option("--sandbox", help: "Run it in a sandbox, with nothing but its container and what it is allowed."),
        Option(
            "--allow", value: "WHAT",
            help: "What its sandbox opens: network, read=PATH, write=PATH, env=NAME, wayland or gpu."
        ).repeating,
        Option("--uses", value: "SERVICE", help: "A service or topic that it may use from its sandbox without asking.")
            .repeating,
        Option("--no-sandbox", help: "Undo --sandbox. It stays confined."),
        Option("--confined", help: "Send it private copies of attachments. --sandbox implies this."),
        Option(
            "--bypass-screen", value: "NAME", help: "A screen that Bypass Unlock may show, besides the manifest's."
        ).repeating,
        Option("--no-confined", help: "Undo --confined."),
        Option(
            "--idle-exit", value: "SECONDS",
            help:
                "How long a launched script app stays without requests; 0 is for ever. The default is 60, and 0 for a worker."
        ),
    ]

    let invocation: Invocation

    private var arguments: Arguments { invocation.arguments }

    /// Whether any is given that says more than which app is meant.
    var describeApp: Bool {
        arguments.command != nil || Self.all.contains { $0.name != Option.bundleID.name && arguments.has($0.name) }
    }

    /// The request that they make of an app that has a manifest, an app file or neither.
    func request(manifest: Manifest? = nil, file: AppDescription? = nil) async throws -> RegisterApp {
        guard manifest != nil || !arguments.has(Option.set.name) else {
            throw UsageError("--set is for a MANIFEST, and none was given.")
        }
        let named = arguments.value(Option.bundleID.name)
        guard let bundleID = manifest?.bundleID ?? file?.bundleID ?? named else {
            throw UsageError("Give a MANIFEST or --bundle-id ID.")
        }
        guard file == nil || named == nil || named == bundleID else {
            throw UsageError("The app file gives the bundle ID \(bundleID). Leave out --bundle-id.")
        }
        if let builtIn = BuiltInApp(bundleID: bundleID), manifest == nil, file == nil, !describeApp {
            return try builtIn.request(commandLine: RegisteredProgram.commandLine())
        }
        var request = RegisterApp(bundleID: bundleID, manifest: manifest)
        request.file = file
        request.urlSchemes = list("--scheme", besides: manifest?.urlSchemes ?? file?.urlSchemes)
        request.bypassScreens = list("--bypass-screen", besides: manifest?.bypassScreens)
        request.services = try await services()
        request.unversioned = try ServiceRequirement.unversioned(
            among: arguments.all("--provides")?.filter { !$0.isEmpty } ?? [])
        request.topics = arguments.all("--subscribes")?.filter { !$0.isEmpty }
        for topic in request.topics ?? [] { try Identifier.checkTopic(topic) }
        request.isConfined = try choice("confined")
        try addSandbox(to: &request)
        request.idleExitSeconds = try arguments.seconds("--idle-exit").map {
            Int(($0.nanoseconds + 999_999_999) / 1_000_000_000)
        }
        request.name = arguments.value("--name")?.trimmed
        try request.name.map(AppFile.checkLabel)
        request.icon = try arguments.value("--icon").map { try AppFile.icon($0.trimmed, in: Path.resolved(".")) }
        try addProgram(to: &request)
        return request
    }

    private func list(_ option: String, besides own: [String]?) -> [String]? {
        own.map { $0 + (arguments.all(option) ?? []) } ?? arguments.all(option)
    }

    private func services() async throws -> [ServiceKey]? {
        guard let texts = arguments.all("--provides") else { return nil }
        let definitions = try await invocation.definitions()
        return try texts.filter { !$0.isEmpty }.map(ServiceRequirement.init).map {
            try $0.key(or: definitions.newestVersion(of: $0.id) ?? .initial)
        }
    }

    private func addProgram(to request: inout RegisterApp) throws {
        request.program = try Self.program(from: arguments)
        if arguments.has(Option.worker.name) {
            guard case .script = request.program else {
                throw UsageError("--worker needs its command after --, and no --exec.")
            }
            request.isWorker = true
        }
        if let path = request.program?.executable, let words = arguments.command {
            request.arguments = try ProgramArguments(words, of: path, in: Path.resolved("."))
        }
    }

    private func addSandbox(to request: inout RegisterApp) throws {
        request.isSandboxed = try choice("sandbox")
        request.allowances = try arguments.all("--allow")?.filter { !$0.isEmpty }.map {
            try Sandbox.Allowance($0, in: Path.resolved("."))
        }
        request.uses = arguments.all("--uses")?.filter { !$0.isEmpty }
        for service in request.uses ?? [] { try Identifier.checkServiceID(service) }
    }

    /// What `--NAME` or `--no-NAME` says. Nil where the registration keeps what it has.
    private func choice(_ name: String) throws -> Bool? {
        switch (arguments.has("--\(name)"), arguments.has("--no-\(name)")) {
        case (false, false): nil
        case (true, false): true
        case (false, true): false
        case (true, true): throw UsageError("Give --\(name) or --no-\(name), not both.")
        }
    }

    private static func program(from arguments: Arguments) throws -> Program? {
        switch (arguments.value("--exec"), arguments.command) {
        case (nil, nil): nil
        case (let path?, _): .executable(path: try Verb.locate(Files.isExecutable(path) ? Path.absolute(path) : path))
        case (nil, let handler?):
            .script(handler: [try Verb.locate(handler[0])] + handler.dropFirst(), folder: try Path.resolved("."))
        }
    }
}

extension Verb {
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
