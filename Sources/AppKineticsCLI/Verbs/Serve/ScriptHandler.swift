import AppKinetics
import Glibc
import KineticsContainer
import KineticsProtocol
import KineticsSandbox
import KineticsSystem

/// Answers each request by running a program.
struct ScriptHandler: Sendable {
    let command: Command
    let sandbox: Bubblewrap?
    let files: SecureFiles
    let workFolder: WorkFolder
    let slots: HandlerSlots
    let callBudget: OutputBudget
    /// A stream's item may wait for its reader for ever, and must not keep room from calls meanwhile.
    let streamBudget: OutputBudget
    let log: AppLog
    let loop: EventLoop

    /// The handler needs the app's files, which there are only once it is authorized.
    static func factory(
        command: Command, sandbox: Bubblewrap?, workFolder: WorkFolder, slots: HandlerSlots, log: AppLog,
        loop: EventLoop
    )
        -> @Sendable (SecureFiles) -> RequestHandler
    {
        let callBudget = OutputBudget()
        let streamBudget = OutputBudget()
        return { files in
            let handler = ScriptHandler(
                command: command, sandbox: sandbox, files: files, workFolder: workFolder, slots: slots,
                callBudget: callBudget,
                streamBudget: streamBudget, log: log, loop: loop)
            return { try await handler.handle($0) }
        }
    }

    private func handle(_ request: Request) async throws -> Reply? {
        try await slots.withSlot(request.isStream ? .stream : .call, for: request.sender) {
            try await workFolder.withFolder { try await answer(request, in: $0) }
        }
    }

    private func answer(_ request: Request, in folder: String) async throws -> Reply? {
        let inbox = folder + "/inbox"
        let outbox = folder + "/outbox"
        let input = try await Workers.run { checkCancellation in
            for folder in [inbox, outbox] { try Files.makeFolder(folder) }
            var nextNumbers: [String: Int] = [:]
            for attachment in request.attachments {
                _ = try files.writePlain(attachment, into: inbox, nextNumbers: &nextNumbers) { _ in
                    try checkCancellation()
                }
            }
            return try Command.input(holding: request.params)
        }
        var handler = command.handling(request, input: input, inbox: inbox, outbox: outbox)
        let errors = LogWriter(to: log, as: .handler, pid: getpid(), prefix: "\(request.method): ")
        defer { errors.end() }
        handler.errorReader = errors.write
        let enclosure = try sandbox?.enclose(&handler, writing: folder)
        try Task.checkCancellation()
        let budget = request.isStream ? streamBudget : callBudget
        let params = try await budget.withAccount(for: request.sender) {
            try await run(handler, in: enclosure, for: request, chargedTo: $0)
        }
        let attachments = try await Outbox(path: outbox, isSandboxed: sandbox != nil).collect(into: files)
        let reply = Reply(params: params, attachments: attachments)
        return reply.params == .null && reply.attachments.isEmpty ? nil : reply
    }

    /// Returns the parameters of the reply.
    private func run(
        _ handler: Command, in enclosure: Bubblewrap.Enclosure?, for request: Request,
        chargedTo account: OutputBudget.Account
    ) async throws
        -> Value
    {
        let progress = HandlerProgress(to: request)
        let outcome: Command.Outcome
        if request.isStream {
            let items = HandlerItems(request: request, budget: streamBudget, account: account)
            outcome = try await items.run(handler, on: loop, sideReader: progress.read)
        } else {
            outcome = try await handler.run(on: loop, outputLimit: Limits.parameterJSONBytes, sideReader: progress.read)
            {
                try await callBudget.charge($0, to: account)
            }
        }
        progress.end()
        try await enclosure?.checkHasRun(after: outcome.status, on: loop)
        guard let output = outcome.output else {
            throw AppKineticsError(
                .limitExceeded,
                "The handler printed more than a reply can hold. It should leave large results in $APPKINETICS_OUTBOX, or be called with --stream."
            )
        }
        guard outcome.status == .exited(0) else {
            let cause = outcome.errors.isEmpty ? "The handler \(outcome.status)." : outcome.errors
            let fault = try await command.scriptFault(after: outcome.status)
            throw ServiceError(code: Int(outcome.status.code), message: cause + (fault.map { "\n\($0)" } ?? ""))
        }
        guard output.contains(where: { $0 > 0x20 }) else { return .null }
        return try await Workers.run { _ in try Self.params(from: output) }
    }

    private static func params(from output: [UInt8]) throws -> Value {
        do {
            return try JSONReader.read(output, source: "The handler's output")
        } catch let error as AppKineticsError where error.code == .invalidArgument {
            guard startsWithItems(output) else {
                throw AppKineticsError(.general, "\(error.message) Text needs double quotes around it.")
            }
            throw AppKineticsError(
                .general,
                "The handler's output is several lines of JSON, and a reply is one value. To get each line as an item, call it with --stream."
            )
        }
    }

    /// Whether the first two lines are each a JSON value.
    private static func startsWithItems(_ output: [UInt8]) -> Bool {
        var splitter = LineSplitter(limit: output.count)
        splitter.append(output)
        splitter.end()
        var values = 0
        while values < 2, let line = splitter.next() {
            guard !line.isBlank else { continue }
            guard (try? JSONReader.read(line.bytes, source: "")) != nil else { return false }
            values += 1
        }
        return values == 2
    }
}
