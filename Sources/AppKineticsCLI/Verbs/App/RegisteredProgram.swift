import KineticsModel
import KineticsProtocol
import KineticsSystem

/// The command that runs an app as it is registered now, with its ticket and variables.
struct RegisteredProgram {
    let app: AppRegistration
    private(set) var command: Command

    /// A launch by the broker keeps the variables that it was given.
    init(of bundleID: String, isLaunched: Bool, _ invocation: Invocation) async throws {
        let issued = try await invocation.ticket(for: bundleID)
        app = issued.registration
        if !isLaunched, app.dropIn != nil { try await invocation.approveIfNeeded(app.bundleID) }
        command = try Self.makeCommand(for: app, isLaunched: isLaunched)
        command.environment = isLaunched ? Environment.all : LaunchEnvironment.cleared
        command.environment[LaunchEnvironment.app] = app.bundleID
        command.environment[LaunchEnvironment.startedAs] = app.bundleID
        // A relative path would name another home from the program's folder.
        command.environment["APPKINETICS_HOME"] = try invocation.home.root
        command.environment["PATH"] = LaunchEnvironment.searchPath(finding: try Self.commandLine())
        // Another app's wrapper may have started this command, and its ticket must go no further.
        _ = TicketFile.claimed
        command.ticket = try issued.ticket.map { try TicketFile.make(holding: [UInt8](cbor: $0)) }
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

    static func commandLine() throws -> String {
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
