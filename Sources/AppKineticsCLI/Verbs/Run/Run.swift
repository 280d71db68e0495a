import Glibc
import KineticsModel
import KineticsSystem

extension Verb {
    static let run: Verb = Verb(
        name: "run", summary: "Run a command with a private broker.",
        options: [
            Option("--dev", help: "Registered apps activate themselves, need no password and stay debuggable."),
            Option("--home", value: "DIR", help: "Keep the data in this folder, instead of a temporary one."),
        ],
        command: Operand("COMMAND"),
        details:
            "COMMAND gets APPKINETICS_HOME, and this program on its PATH. When it ends, so does all that was launched, and its status is passed on.",
        example: "appkinetics run --dev -- bash"
    ) { invocation in
        let words = invocation.arguments.command ?? []
        let kept = invocation.arguments.value("--home")
        let home = try Home(root: kept ?? Files.makeTemporaryFolder(prefix: "appkinetics-"))
        let family = try ProcessFamily(on: invocation.loop)
        var environment = Environment.all
        environment["APPKINETICS_HOME"] = home.root
        if let folder = Path.sibling(named: "appkinetics").map(Path.parent),
            Path.program(named: "appkinetics").map(Path.parent) != folder
        {
            environment["PATH"] = folder + ":" + (environment["PATH"] ?? "/usr/bin:/bin")
            setenv("PATH", try environment["PATH"]?.cString() ?? [0], 1)
        }
        var ownsHome = kept == nil
        let outcome: Result<ExitStatus, any Error>
        do {
            var command = Command([try locate(words[0])] + words.dropFirst(), environment: environment)
            command.input = .standardInput
            command.output = .standardOutput
            command.errors = .standardError
            try await startBroker(
                environment: environment, isDevelopment: invocation.arguments.has("--dev"), on: invocation.loop)
            ownsHome = true
            outcome = .success(try await family.runForeground(command))
        } catch {
            outcome = .failure(error)
        }
        await family.endAll()
        if ownsHome { try home.removeVolatileFiles() }
        if kept == nil, let root = home.root { try Files.remove(root) }
        var output = Output.none
        output.status = try outcome.get().code
        return output
    }

    /// Returns the pipe that the program prints to. Only the program holds its other end, so it ends with the program.
    private static func startPiped(_ command: Command) throws -> Descriptor {
        let pipe = try Descriptor.pipe()
        var command = command
        command.output = pipe.writer
        _ = try command.start()
        return pipe.reader
    }

    /// Its log goes to memory, where it stays out of the command's way, and explains a failure to start.
    private static func startBroker(environment: [String: String], isDevelopment: Bool, on loop: EventLoop) async throws
    {
        guard let program = Path.sibling(named: "appkineticsd") else {
            throw AppKineticsError(
                .brokerUnavailable,
                "appkineticsd is neither beside this program nor on the PATH. Install AppKinetics again.")
        }
        var command = Command(
            [program, "--exit-with-parent"] + (isDevelopment ? ["--dev"] : []), environment: environment)
        let log = try Descriptor.inMemory()
        command.errors = log
        command.grouping = .ownSession
        let readiness = try startPiped(command)
        try await loop.ready(readiness, for: .readable)
        var line = [UInt8](repeating: 0, count: 16)
        guard try line.withUnsafeMutableBytes(readiness.readSome) == 0 else { return }
        lseek(log.number, 0, SEEK_SET)
        let complaint = String(decoding: try log.readToEnd(limit: 1 << 16), as: UTF8.self).trimmed
        throw AppKineticsError(
            .brokerUnavailable, "The broker did not start. \(complaint.trimmingPrefix("appkineticsd: "))")
    }
}
