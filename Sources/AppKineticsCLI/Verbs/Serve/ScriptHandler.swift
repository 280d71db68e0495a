import AppKinetics
import Glibc
import KineticsProtocol
import KineticsSystem

/// Answers each request by running a program.
struct ScriptHandler: Sendable {
    /// Escapes and Base64 make JSON longer than what it stands for.
    private static let longestOutput: Int = 4 * Limits.parameterBytes
    /// How a shell and `env` exit when a carriage return spoils the argument that a `#!` line gives them.
    private static let failuresToStart: [ExitStatus] = [.exited(2), .exited(127)]

    let command: Command
    let files: SecureFiles
    let workFolder: WorkFolder
    let slots: HandlerSlots
    let budget: OutputBudget
    let loop: EventLoop

    /// The handler needs the app's files, which there are only once it is authorized.
    static func factory(command: Command, workFolder: WorkFolder, slots: HandlerSlots, loop: EventLoop)
        -> @Sendable (SecureFiles) -> RequestHandler
    {
        let budget = OutputBudget()
        return { files in
            let handler = ScriptHandler(
                command: command, files: files, workFolder: workFolder, slots: slots, budget: budget, loop: loop)
            return { try await handler.handle($0) }
        }
    }

    private func handle(_ request: Request) async throws -> Reply? {
        try await slots.withSlot(for: request.sender) {
            try await workFolder.withFolder { try await answer(request, inbox: $0 + "/inbox", outbox: $0 + "/outbox") }
        }
    }

    private func answer(_ request: Request, inbox: String, outbox: String) async throws -> Reply? {
        var command = command
        command.input = try await Workers.run { checkCancellation in
            for folder in [inbox, outbox] { try Files.makeFolder(folder) }
            for attachment in request.attachments {
                _ = try files.writePlain(attachment, into: inbox) { _ in try checkCancellation() }
            }
            return try .inMemory(Array(request.params.description.utf8) + [0x0A])
        }
        command.grouping = .tiedGroup
        command.environment = environment(for: request, inbox: inbox, outbox: outbox)
        try Task.checkCancellation()
        let params = try await budget.withPacer(for: request.sender) { try await run(command, pacedBy: $0) }
        let reply = Reply(params: params, attachments: try await collect(from: outbox))
        return reply.params == .null && reply.attachments.isEmpty ? nil : reply
    }

    private func environment(for request: Request, inbox: String, outbox: String) -> [String: String] {
        var environment = command.environment
        for name in ["APPKINETICS_LAUNCHED", "APPKINETICS_LAUNCHED_TO_UNLOCK"] { environment[name] = nil }
        let variables = [
            "SENDER": request.sender, "SERVICE": request.service, "VERSION": request.version, "METHOD": request.method,
            "REQUEST_ID": request.id, "INBOX": inbox, "OUTBOX": outbox,
            "FOREGROUND": Self.name(of: request.foreground),
        ]
        for (name, value) in variables { environment["APPKINETICS_" + name] = value }
        // A token is for one use, by the request that brought it.
        environment["XDG_ACTIVATION_TOKEN"] = request.foreground.activationToken
        return environment
    }

    private static func name(of foreground: Foreground) -> String {
        if foreground == .receiver { return "peer" }
        return foreground == .sender ? "me" : "none"
    }

    /// Returns the parameters of the reply.
    private func run(_ command: Command, pacedBy pacer: @escaping Command.OutputPacer) async throws -> Value {
        let outcome = try await command.run(on: loop, outputLimit: Self.longestOutput, pacedBy: pacer)
        guard let output = outcome.output else {
            throw AppKineticsError(
                .limitExceeded,
                "The handler printed more than a reply can hold. It should leave large results in $APPKINETICS_OUTBOX.")
        }
        guard outcome.status == .exited(0) else {
            var message = outcome.errors.isEmpty ? "The handler \(outcome.status)." : outcome.errors
            if Self.failuresToStart.contains(outcome.status) {
                let fault = try await Workers.run { _ in Script.fault(at: command.words[0]) }
                if let fault { message += "\n\(fault)" }
            }
            throw ServiceError(code: Int(outcome.status.code), message: message)
        }
        return try await params(from: output)
    }

    private func params(from output: [UInt8]) async throws -> Value {
        guard output.contains(where: { $0 > 0x20 }) else { return .null }
        do {
            return try await Workers.run { _ in try JSONReader.read(output, source: "The handler's output") }
        } catch let error as AppKineticsError where error.code == .invalidArgument {
            throw AppKineticsError(.general, "\(error.message) Text needs double quotes around it.")
        }
    }

    private func collect(from outbox: String) async throws -> [Attachment] {
        let names = try await Workers.run { _ in try Self.filesToAttach(in: outbox) }
        try Attachment.checkCount(names.count)
        var attachments: [Attachment] = []
        for name in names { attachments.append(try await files.attachment(importing: "\(outbox)/\(name)")) }
        return attachments
    }

    /// The regular files directly in the outbox, and the links to such files. The tools that a handler runs leave
    /// folders and pipes behind, which must not fail a request that has been carried out.
    private static func filesToAttach(in outbox: String) throws -> [String] {
        let entries = try ignoring(ENOENT) { try Files.list(outbox) } ?? []
        var names: [String] = []
        for name in entries {
            guard let status = try Files.status("\(outbox)/\(name)") else {
                throw AppKineticsError(
                    .fileNotFound,
                    "The handler left the link \(name.quoted) in its outbox, and it leads to nothing. It should link to the file by its full path."
                )
            }
            if status.isRegularFile { names.append(name) }
        }
        // The names are left out, since this line may go to the journal.
        if names.count < entries.count {
            Console.say("Warning: the handler's outbox holds a folder or a special file, which is not sent.")
        }
        return names
    }
}
