import AppKinetics
import KineticsSystem

/// How a handler is started, and what it is told.
extension Command {
    /// None of these is inherited, since `serve` may itself have been launched, or started by another app's handler.
    private static let variableNames: [String] = [
        "LAUNCHED", "LAUNCHED_TO_UNLOCK", "LAUNCHED_IN_BACKGROUND", "LAUNCHED_FILES", "SENDER", "SERVICE", "VERSION",
        "METHOD", "REQUEST_ID", "INBOX", "OUTBOX", "FOREGROUND", "STREAM", "TOPIC", "DROPPED",
    ]
    /// How a shell and `env` exit when a carriage return spoils the argument that a `#!` line gives them.
    private static let failuresToStart: [ExitStatus] = [.exited(2), .exited(127)]

    /// A handler's standard input. Large parameters take a while, so call it on a worker.
    static func input(holding params: Value) throws -> Descriptor {
        try .inMemory(Array(params.description.utf8) + [0x0A])
    }

    func handling(_ request: Request, input: Descriptor, inbox: String, outbox: String) -> Command {
        var variables = [
            "SENDER": request.sender, "SERVICE": request.service, "VERSION": request.version, "METHOD": request.method,
            "REQUEST_ID": request.id, "INBOX": inbox, "OUTBOX": outbox,
            "FOREGROUND": Self.name(of: request.foreground),
        ]
        if request.isStream { variables["STREAM"] = "1" }
        var command = handler(input: input, variables: variables)
        command.environment["XDG_ACTIVATION_TOKEN"] = request.foreground.activationToken
        return command
    }

    func handlingEvent(of topic: String, from sender: String, input: Descriptor, dropped: Int) -> Command {
        handler(
            input: input,
            variables: ["TOPIC": topic, "SENDER": sender, "METHOD": "publish", "DROPPED": String(dropped)])
    }

    /// A worker lives long, so what it says on standard error goes straight to that of `serve`.
    func working(input: Descriptor, output: Descriptor) -> Command {
        var command = handler(input: input, variables: [:])
        command.output = output
        command.errors = .standardError
        command.environment["APPKINETICS_PROGRESS_FD"] = nil
        return command
    }

    /// What is wrong with the script's first line, where that may be why it ended as it did.
    func scriptFault(after status: ExitStatus) async throws -> String? {
        guard Self.failuresToStart.contains(status) else { return nil }
        return try await Workers.run { _ in Script.fault(at: words[0]) }
    }

    private func handler(input: Descriptor, variables: [String: String]) -> Command {
        var command = self
        command.input = input
        command.grouping = .tiedGroup
        for name in Self.variableNames { command.environment["APPKINETICS_" + name] = variables[name] }
        command.environment["APPKINETICS_PROGRESS_FD"] = String(Self.sideOutputNumber)
        // A token is for one use, by the request that brought it.
        command.environment["XDG_ACTIVATION_TOKEN"] = nil
        return command
    }

    private static func name(of foreground: Foreground) -> String {
        if foreground == .receiver { return "peer" }
        return foreground == .sender ? "me" : "none"
    }
}
