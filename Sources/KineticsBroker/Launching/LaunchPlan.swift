import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Which app to start, and why.
struct LaunchOrder {
    let bundleID: String
    /// Nil for the built-in agent.
    let app: AppRecord?
    /// The caller's display variables.
    let display: [String: String]
    var activationToken: String?
    /// That of the channel for which the app is wanted.
    let purpose: ChannelPurpose

    var revision: Int { app?.revision ?? 0 }
}

/// What to run for an app. Making one asks the disk, so it is not for the loop.
struct LaunchPlan: Sendable {
    let bundleID: String
    /// Private, since they would run a sandboxed program without its sandbox.
    private let words: [String]
    let folder: String
    /// What the program is to inherit. Only an executable has one.
    let ticket: LaunchTicket?
    /// The `appkinetics` program, if it is installed.
    let commandLine: String?
    /// Whether `app supervise` is to run the program, and so to keep its output for `app logs`.
    let isSupervised: Bool
    /// What the app needs on top of the user's environment.
    private(set) var variables: [String: String]
    /// Whether `words` come from the app's registration, so that `app supervise` can find the same.
    private let isRegisteredProgram: Bool
    private let hasSandboxedProgram: Bool
    /// The program is started through another, so a fault in its `#!` line shows only as an exit status.
    private var scriptFault: String?

    /// `installed` is where the `appkinetics` program was when the broker started.
    init(_ order: LaunchOrder, ticket: LaunchTicket?, home: Home, commandLine installed: String?) throws {
        bundleID = order.bundleID
        self.ticket = ticket
        // An upgrade may have removed the program that was beside the broker when it started.
        commandLine = installed.flatMap { Path.program(named: $0) ?? Path.program(named: Path.name(of: $0)) }
        isSupervised = order.app != nil && commandLine != nil
        variables = Self.variables(for: order, home: home)
        isRegisteredProgram = order.app?.registration.program != nil
        hasSandboxedProgram = order.app?.registration.hasSandboxedProgram == true
        guard let registration = order.app?.registration else {
            words = [try Self.require(commandLine), "agent"]
            folder = "/"
            return
        }
        if let path = registration.program?.path, !Files.isExecutable(path) {
            throw AppKineticsError(
                .launchFailed,
                "Its program \(path.quoted) is missing or not executable. Install it, or register the app again.")
        }
        let stamps = registration.codeFiles().compactMap(FileStamp.init(at:))
        if !stamps.isEmpty { variables[LaunchEnvironment.files] = try [UInt8](cbor: stamps).hex }
        switch registration.program {
        case .executable(let path):
            if let script = registration.arguments?.script, Interpreter(at: path) != nil, !Files.exists(script) {
                throw AppKineticsError(
                    .launchFailed, "Its script \(script.quoted) is missing. Install it, or register the app again.")
            }
            words = [path] + (registration.arguments?.words ?? [])
            scriptFault = Script.fault(at: path)
            folder = try Self.folder(for: registration.arguments)
        case .script(let handler, let recorded):
            folder = try Self.existing(recorded)
            words = [try Self.require(commandLine)] + registration.serveArguments(handler: handler)
        case nil where order.purpose.isUnlockTraffic:
            words = [try Self.require(commandLine), "serve", "--as", bundleID]
            folder = "/"
        case nil:
            throw AppKineticsError(
                .launchFailed,
                "It has no executable or handler. Register one, or run: appkinetics serve --as \(bundleID) -- HANDLER")
        }
    }

    /// For a launcher that passes on the ticket. The broker's own unit may not make namespaces, so the supervisor makes a
    /// sandbox.
    func wordsWithTicket() throws -> [String] { hasSandboxedProgram ? try wordsThroughCommandLine() : supervisedWords }

    /// For a launcher that can neither pass a descriptor nor add to a `PATH`. The supervisor does both.
    func wordsThroughCommandLine() throws -> [String] {
        guard isRegisteredProgram else { return supervisedWords }
        return [try Self.require(commandLine), "app", "supervise", bundleID, "--registered"]
    }

    /// Says where the output is, and what may be wrong with the program. `elsewhere` is for one that is not supervised.
    func outputHint(or elsewhere: String) -> String {
        let hint = isSupervised ? "See its output with: appkinetics app logs \(bundleID)" : elsewhere
        return scriptFault.map { "\(hint)\n\($0)" } ?? hint
    }

    private var supervisedWords: [String] {
        guard isSupervised, let commandLine else { return words }
        return [commandLine, "app", "supervise", bundleID, "--"] + words
    }

    private static func variables(for order: LaunchOrder, home: Home) -> [String: String] {
        var variables = [LaunchEnvironment.app: order.bundleID, LaunchEnvironment.startedAs: order.bundleID]
        variables[LaunchEnvironment.revision] = String(order.revision)
        variables["APPKINETICS_HOME"] = home.root
        for name in OpenChannel.displayVariables { variables[name] = order.display[name] }
        if order.purpose.isUnlockTraffic { variables[LaunchEnvironment.toUnlock] = "1" }
        if order.app?.registration.startsInBackground(for: order.purpose) == true {
            variables[LaunchEnvironment.inBackground] = "1"
        }
        variables["XDG_ACTIVATION_TOKEN"] = order.activationToken
        // A user manager may not have the broker's own idea of where the home is.
        if home.root == nil { variables["XDG_DATA_HOME"] = Environment["XDG_DATA_HOME"] }
        return variables
    }

    private static func folder(for arguments: ProgramArguments?) throws -> String {
        guard let arguments else { return Environment["HOME"].flatMap { Files.exists($0) ? $0 : nil } ?? "/" }
        return try existing(arguments.folder)
    }

    private static func existing(_ folder: String) throws -> String {
        guard Files.exists(folder) else {
            throw AppKineticsError(
                .launchFailed, "Its folder \(folder.quoted) is gone. Register the app again from another.")
        }
        return folder
    }

    private static func require(_ commandLine: String?) throws -> String {
        guard let commandLine else {
            throw AppKineticsError(
                .launchFailed,
                "The appkinetics program is neither beside the broker nor on its PATH. Install AppKinetics again.")
        }
        return commandLine
    }
}

extension AppRegistration {
    /// Whether a process that is launched for this purpose uses Background Authorize, and never raises a prompt.
    func startsInBackground(for purpose: ChannelPurpose) -> Bool {
        purpose == .topic || (purpose == .service && worksInBackground == true && program?.executable != nil)
    }

    /// The files whose change makes a running process out of date. A handler has none, since it is started anew for each
    /// request. It reads the disk.
    fileprivate func codeFiles() -> [String] {
        switch program {
        case .executable(let path): Self.codeFiles(of: path, with: arguments?.words ?? [], in: arguments?.folder ?? "/")
        case .script(let words, let folder) where isWorker == true && !words.isEmpty:
            Self.codeFiles(of: words[0], with: Array(words.dropFirst()), in: folder)
        case .script, nil: []
        }
    }

    /// The operand of any other program than a known interpreter may be data, which it changes itself.
    private static func codeFiles(of program: String, with arguments: [String], in folder: String) -> [String] {
        guard let index = Interpreter(locatedAt: program)?.indexOfScript(in: arguments) else { return [program] }
        return [program, Path.absolute(arguments[index], from: folder)]
    }
}
