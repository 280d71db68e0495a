import AppKinetics
import Glibc
import KineticsProtocol
import KineticsSystem

/// Answers each request by running a program.
struct ScriptHandler: Sendable {
    /// Enough for handlers that call each other, and few enough for the usual limit of 1,024 descriptors.
    private static let concurrency: Int = 32

    let command: Command
    let files: SecureFiles
    let workFolder: WorkFolder
    let loop: EventLoop
    private let turnstile: Gate = Gate(capacity: concurrency)

    /// The handler needs the app's files, which there are only once it is authorized.
    static func factory(command: Command, workFolder: WorkFolder, loop: EventLoop)
        -> @Sendable (SecureFiles) -> RequestHandler
    {
        { files in
            let handler = ScriptHandler(command: command, files: files, workFolder: workFolder, loop: loop)
            return { try await handler.handle($0) }
        }
    }

    private func handle(_ request: Request) async throws -> Reply? {
        try await turnstile.pass {
            try await workFolder.withFolder { try await run(request, inbox: $0 + "/inbox", outbox: $0 + "/outbox") }
        }
    }

    private func run(_ request: Request, inbox: String, outbox: String) async throws -> Reply? {
        var command = command
        command.input = try await Workers.run { checkCancellation in
            for folder in [inbox, outbox] { try Files.makeFolder(folder) }
            for attachment in request.attachments {
                _ = try files.writePlain(attachment, into: inbox) { _ in try checkCancellation()
                }
            }
            return try .inMemory(Array(request.params.description.utf8) + [0x0A])
        }
        command.grouping = .ownGroup
        for name in ["APPKINETICS_LAUNCHED", "APPKINETICS_LAUNCHED_TO_UNLOCK"] { command.environment[name] = nil }
        let variables = [
            "SENDER": request.sender, "SERVICE": request.service, "VERSION": request.version, "METHOD": request.method,
            "REQUEST_ID": request.id, "INBOX": inbox, "OUTBOX": outbox,
        ]
        // A token is for one use, by the request that brought it.
        command.environment["XDG_ACTIVATION_TOKEN"] = request.foreground.activationToken
        command.environment["APPKINETICS_FOREGROUND"] =
            request.foreground == .receiver ? "peer" : request.foreground == .sender ? "me" : "none"
        for (name, value) in variables { command.environment["APPKINETICS_" + name] = value }
        try Task.checkCancellation()

        let outcome = try await command.run(on: loop, outputLimit: 4 * Limits.parameterBytes)
        guard let output = outcome.output else {
            throw AppKineticsError(
                .limitExceeded,
                "The handler printed more than a reply can hold. It should leave large results in $APPKINETICS_OUTBOX.")
        }
        guard outcome.status == .exited(0) else {
            throw ServiceError(
                code: Int(outcome.status.code),
                message: outcome.errors.isEmpty ? "The handler \(outcome.status)." : outcome.errors)
        }
        let reply = Reply(params: try await params(from: output), attachments: try await collect(from: outbox))
        return reply.params == .null && reply.attachments.isEmpty ? nil : reply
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

/// Lets so many tasks through at a time, in the order of their arrival.
private final class Gate: Sendable {
    private let state: Guarded<(free: Int, waiting: [Promise<Void>])>

    init(capacity: Int) { state = Guarded((capacity, [])) }

    func pass<Result>(_ body: () async throws -> Result) async throws -> Result {
        let turn = Promise<Void>()
        state.withLock { state in
            state.waiting.append(turn)
            admit(&state)
        }
        defer {
            state.withLock { state in
                // One that is still in the queue was cancelled there, and took no place.
                if let index = state.waiting.firstIndex(where: { $0 === turn }) {
                    state.waiting.remove(at: index)
                } else {
                    state.free += 1
                }
                admit(&state)
            }
        }
        try await turn.value
        return try await body()
    }

    private func admit(_ state: inout (free: Int, waiting: [Promise<Void>])) {
        guard state.free > 0, !state.waiting.isEmpty else { return }
        state.free -= 1
        state.waiting.removeFirst().succeed(())
    }
}
