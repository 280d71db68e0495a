import KineticsModel
import KineticsSystem

extension Verb {
    static let appSupervise: Verb = Verb(
        name: "app supervise", summary: "Run a launched program, and keep its output and exit status for app logs.",
        operands: [Operand("BUNDLE")],
        options: [Option("--registered", help: "Run the app's registered program, in its sandbox if it has one.")],
        command: .optional("COMMAND"),
        details: "The broker runs this. With no program to run, it keeps what comes on standard input.",
        example: "appkinetics app supervise com.example.notes -- /usr/bin/notes"
    ) { invocation in
        let bundleID = invocation.arguments[0]
        try Identifier.checkBundleID(bundleID)
        let supervisor = try Supervisor(of: bundleID, in: invocation.home.volatileFolder(), on: invocation.loop)
        if invocation.arguments.has("--registered") {
            try await supervisor.keep { try await runRegistered(bundleID, under: supervisor, invocation) }
                .endThisProcess()
        }
        guard let words = invocation.arguments.command else {
            try await supervisor.keepStandardInput()
            return .none
        }
        var command = Command(words)
        command.ticket = try TicketFile.claimed.map(TicketFile.make(holding:))
        try await supervisor.keep { try await supervisor.run(command) }.endThisProcess()
    }

    private static func runRegistered(_ bundleID: String, under supervisor: Supervisor, _ invocation: Invocation)
        async throws -> ExitStatus
    {
        try await invocation.reportingLaunchFailure(of: bundleID) {
            let program = try await RegisteredProgram(of: bundleID, isLaunched: true, invocation)
            try invocation.interruption.check()
            guard let sandboxed = try await SandboxedProgram(of: program.app, invocation) else {
                return try await supervisor.run(program.command)
            }
            // The broker looks for outdated sandboxes again after its grace period, and so finds this one.
            return try await sandboxed.run(supervisor.redirected(program.command)) { supervisor.hasStarted($0.pid) }
        }
    }
}
