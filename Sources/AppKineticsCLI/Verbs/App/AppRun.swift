import KineticsModel
import KineticsProtocol
import KineticsSystem

extension Verb {
    static let appRun: Verb = Verb(
        name: "app run", summary: "Run an app's program in the foreground, as that app.",
        operands: [Operand("BUNDLE")],
        options: [Option("--launched", help: "For the broker's use: keep the folder and variables of its launch.")],
        command: .optional("ARGUMENTS"),
        details: """
            This command becomes the program, which gets ARGUMENTS after its registered ones. It stays in the current
            folder, unless it is registered with more arguments than a script. For a script app it runs serve. For a
            sandboxed app it stays as the program's parent.
            """,
        example: "appkinetics app run com.example.notes -- --verbose"
    ) { invocation in
        let issued = try await invocation.ticket(for: invocation.arguments[0])
        let bundleID = issued.registration.bundleID
        let isLaunched = invocation.arguments.has("--launched")
        if !isLaunched, issued.registration.dropIn != nil { try await invocation.approveIfNeeded(bundleID) }
        var command = try makeCommand(for: issued.registration, isLaunched: isLaunched)
        command.words += invocation.arguments.command ?? []
        command.environment = isLaunched ? Environment.all : LaunchEnvironment.cleared
        command.environment[LaunchEnvironment.app] = bundleID
        command.environment[LaunchEnvironment.startedAs] = bundleID
        // A relative path would name another home from the program's folder.
        command.environment["APPKINETICS_HOME"] = try invocation.home.root
        command.environment["PATH"] = LaunchEnvironment.searchPath(finding: try commandLine())
        // Another app's wrapper may have started this command, and its ticket must go no further.
        _ = TicketFile.claimed
        command.ticket = try issued.ticket.map { try TicketFile.make(holding: [UInt8](cbor: $0)) }
        try invocation.interruption.check()
        try await invocation.reportingLaunchFailure(of: bundleID) {
            try await runInSandbox(command, as: issued.registration, isLaunched: isLaunched, invocation)
        }
        return try await Command.whenWritten(on: invocation.loop) { try command.replaceThisProcess() }
    }

    /// It returns only where the command needs no sandbox of this process's making.
    private static func runInSandbox(
        _ command: Command, as app: AppRegistration, isLaunched: Bool, _ invocation: Invocation
    )
        async throws
    {
        guard let program = try await SandboxedProgram(of: app, invocation) else { return }
        // The program cannot ask for the password, so that is done for it here.
        if !isLaunched, invocation.canPrompt, try await invocation.ask(FetchStatus()).locked {
            try await invocation.person.unlock()
        }
        try await program.run(command, isLaunched: isLaunched).endThisProcess()
    }

    private static func makeCommand(for app: AppRegistration, isLaunched: Bool) throws -> Command {
        guard let program = app.program, let path = program.path else {
            throw AppKineticsError(
                .launchFailed,
                "\(app.bundleID) has no program or handler to run.\nGive it one with: appkinetics app register --bundle-id \(app.bundleID) --exec PATH"
            )
        }
        guard Files.isExecutable(path) else {
            throw AppKineticsError(
                .launchFailed,
                "The program of \(app.bundleID), \(path.quoted), is missing or not executable. Install it, or register the app again."
            )
        }
        if case .script(let handler, let folder) = program {
            return try makeCommand([commandLine()] + app.serveArguments(handler: handler), in: folder, of: app)
        }
        guard let arguments = app.arguments else { return Command([path]) }
        let isElsewhere = !isLaunched && (try? Path.resolved(".")) != arguments.folder
        if isElsewhere, let words = arguments.wordsForAnyFolder { return Command([path] + words) }
        return try makeCommand([path] + arguments.words, in: arguments.folder, of: app)
    }

    private static func makeCommand(_ words: [String], in folder: String, of app: AppRegistration) throws -> Command {
        guard Files.exists(folder) else {
            throw AppKineticsError(
                .launchFailed,
                "The folder of \(app.bundleID), \(folder.quoted), is gone. Register the app again from another.")
        }
        var command = Command(words)
        command.folder = folder
        return command
    }

    private static func commandLine() throws -> String {
        guard let path = Path.sibling(named: "appkinetics") ?? ProcessID.ownExecutable else {
            throw AppKineticsError(.launchFailed, "The appkinetics program is not on the PATH. Add its folder.")
        }
        return path
    }
}

extension ProgramArguments {
    /// The same arguments for use in the user's folder, so that paths on the user's command line work. Nil where any
    /// but the script could be a relative path.
    fileprivate var wordsForAnyFolder: [String]? {
        guard let script, let last = words.last, Path.absolute(last, from: folder) == script else { return nil }
        let flags = words.dropLast()
        return flags.allSatisfy { $0.hasPrefix("-") && $0.count == 2 } ? flags + [script] : nil
    }
}

extension Invocation {
    /// A broker of release 0.1.0 has no tickets, and knows the program by its executable as ever.
    fileprivate func ticket(for bundleID: String) async throws -> IssuedTicket {
        do {
            return try await ask(IssueTicket(bundleID: bundleID))
        } catch let error as AppKineticsError where error.code == .unsupportedVersion {
            return IssuedTicket(registration: try await app(bundleID).registration, ticket: nil)
        }
    }
}
