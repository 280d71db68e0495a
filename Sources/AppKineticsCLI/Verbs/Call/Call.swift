import AppKinetics
import KineticsCatalog
import KineticsProtocol
import KineticsSystem

extension Verb {
    static let call: Verb = Verb(
        name: "call", summary: "Send a request, and print the reply's parameters as JSON.",
        operands: [Operand("SERVICE[@VERSION]"), Operand("METHOD"), .optional("JSON")],
        options: [
            .actAs, .background,
            Option(
                "--to", value: "BUNDLE",
                help: "The provider, by bundle ID or URL scheme. Without it, the only or default one."),
            Option("--attach", value: "FILE", help: "Send this file or pipe along; - is standard input.").repeating,
            Option("--attach-name", value: "NAME", help: "The name to send the --attach before it under.").repeating,
            Option("--stream", help: "Ask for a stream, and print each item as one line as it comes."),
            Option("--save", value: "DIR", help: "Write the reply's files here. Nothing is overwritten."),
            Option("--list-saved", help: "With --save, print an object with the reply's params and the files' paths."),
            Option("--foreground", value: "me|peer|none", help: "Which app should be in front. The default is none."),
            Option("--no-reply", help: "End once the provider has the request."),
            Option(
                "--timeout", value: "SECONDS",
                help: "Bound the whole command; 0 waits for ever. By default a reply has 30 s, and a stream no limit."),
        ],
        details: """
            For JSON give - to read it from standard input, which keeps it out of the process list. The provider's progress
            is drawn on standard error, if that is a terminal and no stream is being piped.
            """,
        example: #"appkinetics call --as com.example.shell com.example.echo say '{"text": "hello"}'"#
    ) { invocation in
        let arguments = invocation.arguments
        guard !(arguments.has("--no-reply") && arguments.has("--save")) else {
            throw UsageError("With --no-reply there is nothing to --save.")
        }
        guard !(arguments.has("--no-reply") && arguments.has("--stream")) else {
            throw UsageError("With --no-reply there is nothing to --stream. Leave out one of them.")
        }
        guard arguments.has("--save") || !arguments.has("--list-saved") else {
            throw UsageError("--list-saved needs --save DIR.")
        }
        let limit = try arguments.seconds("--timeout")
        let hasDefaultDeadline = limit == nil && !arguments.has("--stream")
        let deadline = limit.flatMap { $0 == .zero ? nil : CallDeadline(after: $0) }
        var invocation = invocation
        if let deadline { invocation.onConsentWait = deadline.setPaused }
        let command = try CallCommand(
            invocation: invocation, wanted: ServiceRequirement(arguments[0]),
            timeout: hasDefaultDeadline ? Limits.call : nil, deadline: deadline)
        let notice = Task(executorPreference: invocation.loop) { [invocation] in
            try await invocation.pointOutUnseenPrompt()
        }
        defer { notice.cancel() }
        guard let deadline else { return try await command.run() }
        let hint = arguments.has("--attach") ? " That includes the wait for each attached pipe to end." : ""
        let expired = AppKineticsError(
            .timedOut,
            "The call did not end within \(limit?.inSeconds ?? "").\(hint) Allow more with --timeout, or see: appkinetics status"
        )
        return try await deadline.run(on: invocation.loop, throwing: expired, command.run)
    }
}

extension Invocation {
    /// A provider may need the person's answer to a question of its own, and have nowhere to show it.
    fileprivate func pointOutUnseenPrompt() async throws {
        for wait in [Limits.silentWait, Limits.silentWait * 9] {
            try await loop.sleep(for: wait)
            let prompts = try await ask(FetchStatus()).prompts ?? []
            guard let unseen = prompts.first(where: { $0.shownBy.isEmpty && $0.pid != ProcessID.current?.pid }) else {
                continue
            }
            Console.say("\(unseen.app) waits for your answer. In another terminal, run: appkinetics unlock")
            return
        }
    }
}

private struct CallCommand {
    let invocation: Invocation
    let wanted: ServiceRequirement
    /// That of the request, where the command has no `deadline`.
    let timeout: Duration?
    let deadline: CallDeadline?

    private var arguments: Arguments { invocation.arguments }

    func run() async throws -> Output {
        // What can be checked here is checked before anyone is asked for a password.
        let foregrounds: [String: Foreground] = ["me": .sender, "peer": .receiver, "none": .noPreference]
        guard let foreground = foregrounds[arguments.value("--foreground") ?? "none"] else {
            throw UsageError("--foreground needs me, peer or none.")
        }
        let sources = try AttachmentSource.all(in: arguments, paramsAreOnInput: arguments.optional(2) == "-")
        let params = try await invocation.readParams(arguments.optional(2))
        let folder = arguments.value("--save")
        if let folder { try Files.checkWritableFolder(folder) }

        func ask<App: ActingApp>(as app: App) async throws -> Output {
            if folder != nil { try await Workers.run { _ in try app.checkMayExport() } }
            let chosen = try await app.chooseProvider(of: wanted, named: arguments.value("--to"))
            let attachments = try await AttachmentSource.seal(sources, in: app)
            // Ctrl-C also ends the program that writes to a pipe, and the part that came must not pass for the whole.
            try invocation.interruption.check()
            try Task.checkCancellation()
            let request = OutgoingRequest(
                address: chosen.address, service: wanted.id, version: chosen.version, method: arguments[1],
                params: params,
                attachments: attachments, foreground: foreground, timeout: timeout(for: app))
            return try await send(request, from: app)
        }
        return try await invocation.actingByAnyRoute { app in try await ask(as: app) }
    }

    /// Only `serve` knows when it waits for consent, so it is left to keep the time.
    private func timeout(for app: some ActingApp) -> Duration? {
        guard let deadline, app is ServedApp else { return timeout }
        return deadline.handOver()
    }

    private func send<App: ActingApp>(_ request: OutgoingRequest<App.File>, from app: App) async throws -> Output {
        guard !arguments.has("--no-reply") else {
            try await app.send(request)
            return .alwaysJSON(.null)
        }
        let saver = ReplySaver(files: app, folder: arguments.value("--save"), listsFiles: arguments.has("--list-saved"))
        // Whatever reads a stream through a pipe may print to the same terminal meanwhile.
        let isPipedStream = try arguments.has("--stream") && Descriptor.standardOutput.status().isPipe
        let bar = isPipedStream ? nil : ProgressBar(on: invocation.loop)
        defer { bar?.hide() }
        guard arguments.has("--stream") else {
            let reply = try await app.call(request, onProgress: bar.map(Self.updater))
            bar?.hide()
            return .alwaysJSON(try await saver.save(reply))
        }
        try await StandardOutput.whileRead(on: invocation.loop) {
            try await printStream(for: request, from: app, savedBy: saver, beside: bar)
        }
        return .none
    }

    private func printStream<App: ActingApp>(
        for request: OutgoingRequest<App.File>, from app: App, savedBy saver: ReplySaver<App>, beside bar: ProgressBar?
    ) async throws {
        var printer = LinePrinter(sharingScreenWith: bar)
        func line(for reply: Received<App.File>) async throws -> Value {
            guard !reply.attachments.isEmpty else { return try await saver.save(reply) }
            try await printer.flush()
            bar?.hide()
            defer { bar?.show() }
            return try await saver.save(reply)
        }
        do {
            let reply = try await app.stream(request, onProgress: bar.map(Self.updater)) { item, moreFollows in
                let value = try await line(for: item)
                try await printer.print(value, moreFollows: moreFollows)
            }
            if let reply {
                let value = try await line(for: reply)
                let hasListedFiles = saver.listsFiles && !reply.attachments.isEmpty
                if reply.params != .null || hasListedFiles { try await printer.print(value, moreFollows: false) }
            }
            try await printer.flush()
        } catch {
            // The items that came before an error are printed before it.
            try? await printer.flush()
            throw error
        }
    }

    private static func updater(of bar: ProgressBar) -> @Sendable (CallProgress) -> Void {
        { bar.update(fraction: $0.fraction, message: $0.message) }
    }
}
