import KineticsModel
import KineticsProtocol
import KineticsSystem

extension Verb {
    static let appRun: Verb = Verb(
        name: "app run", summary: "Run an app's program in the foreground, as that app.",
        operands: [Operand("BUNDLE")], command: .optional("ARGUMENTS"),
        details: """
            This command becomes the program, which gets ARGUMENTS after its registered ones. It stays in the current
            folder, unless it is registered with more arguments than a script. For a script app it runs serve. For a
            sandboxed app it stays as the program's parent.
            """,
        example: "appkinetics app run com.example.notes -- --verbose"
    ) { invocation in
        let program = try await RegisteredProgram(of: invocation.arguments[0], isLaunched: false, invocation)
        var command = program.command
        command.words += invocation.arguments.command ?? []
        try invocation.interruption.check()
        guard let sandboxed = try await SandboxedProgram(of: program.app, invocation) else {
            return try await Command.whenWritten(on: invocation.loop) { try command.replaceThisProcess() }
        }
        // The program cannot ask for the password, so that is done for it here.
        if invocation.canPrompt, try await invocation.ask(FetchStatus()).locked { try await invocation.person.unlock() }
        command.input = .standardInput
        command.output = .standardOutput
        command.errors = .standardError
        let status = try await sandboxed.run(command) { _ in
            try await invocation.checkSandbox(of: program.app.bundleID, isStill: program.app.sandbox)
        }
        status.endThisProcess()
    }
}
