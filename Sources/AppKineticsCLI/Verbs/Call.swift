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
            Option("--attach", value: "FILE", help: "Send this file along.").repeating,
            Option("--save", value: "DIR", help: "Write the reply's files here. Nothing is overwritten."),
            Option("--list-saved", help: "With --save, print an object with the reply's params and the files' paths."),
            Option("--foreground", value: "me|peer|none", help: "Which app should be in front. The default is none."),
            Option("--no-reply", help: "End once the provider has the request."),
            Option(
                "--timeout", value: "SECONDS",
                help: "Bound the whole command; 0 waits for ever. By default the reply has 30 s."),
        ],
        details: "For JSON give - to read it from standard input, which keeps it out of the process list.",
        example: #"appkinetics call --as com.example.shell com.example.echo say '{"text": "hello"}'"#
    ) { invocation in
        let arguments = invocation.arguments
        guard !(arguments.has("--no-reply") && arguments.has("--save")) else {
            throw UsageError("With --no-reply there is nothing to --save.")
        }
        guard arguments.has("--save") || !arguments.has("--list-saved") else {
            throw UsageError("--list-saved needs --save DIR.")
        }
        let limit = try arguments.seconds("--timeout")
        let command = try CallCommand(
            invocation: invocation, wanted: ServiceRequirement(arguments[0]), timeout: limit == nil ? Limits.call : nil)
        let expired = AppKineticsError(
            .timedOut,
            "The call did not end within \(limit?.inSeconds ?? ""). Allow more with --timeout, or see: appkinetics status"
        )
        return .alwaysJSON(
            try await invocation.loop.withTimeout(limit == .zero ? nil : limit, throwing: expired) {
                try await command.run()
            }
        )
    }
}

private struct CallCommand {
    /// Escapes and Base64 make JSON longer than what it stands for.
    private static let longestJSON: Int = 4 * Limits.parameterBytes

    let invocation: Invocation
    let wanted: ServiceRequirement
    let timeout: Duration?

    private var arguments: Arguments { invocation.arguments }

    func run() async throws -> Value {
        // What can be checked here is checked before anyone is asked for a password.
        let params = try await readParams()
        let foregrounds: [String: Foreground] = ["me": .sender, "peer": .receiver, "none": .noPreference]
        guard let foreground = foregrounds[arguments.value("--foreground") ?? "none"] else {
            throw UsageError("--foreground needs me, peer or none.")
        }
        let paths = arguments.all("--attach") ?? []
        try Attachment.checkCount(paths.count)
        for path in paths { _ = try Files.openRegularFile(path) }
        let folder = arguments.value("--save")
        if let folder { try Files.checkWritableFolder(folder) }

        return try await invocation.acting { app in
            if folder != nil { try app.files.checkMayExport() }
            let (address, version) = try await chooseProvider(for: app)
            let attachments = try await seal(paths, in: app)
            guard !arguments.has("--no-reply") else {
                try await app.send(
                    address, service: wanted.id, version: version, method: arguments[1], params: params,
                    attachments: attachments, foreground: foreground, timeout: timeout)
                return .null
            }
            let reply = try await app.call(
                address, service: wanted.id, version: version, method: arguments[1], params: params,
                attachments: attachments, foreground: foreground, timeout: timeout)
            do {
                let saved = try await save(reply.attachments, from: app.files, in: folder)
                return arguments.has("--list-saved") ? ["params": reply.params, "files": .array(saved)] : reply.params
            } catch {
                throw AppKineticsError(wrapping: error).delivered(.yes)
            }
        }
    }

    private func readParams() async throws -> Value {
        guard let text = arguments.optional(2) else { return .null }
        let bytes = text == "-" ? try await invocation.readInput(limit: Self.longestJSON) : text.nativeBytes
        do {
            return try await Workers.run { _ in try JSONReader.read(bytes, source: "The parameters") }
        } catch let error as AppKineticsError where error.code == .invalidArgument {
            throw AppKineticsError(.invalidParams, error.message)
        }
    }

    /// It asks only about the app that it calls, so that a call costs the same however many apps there are.
    private func chooseProvider(for app: Application) async throws -> (address: String, version: String) {
        let address = if let named = arguments.value("--to") { named } else { try await discover(for: app) }
        if let version = wanted.version { return (address, version.description) }
        let newest = try await services(at: address, for: app).filter(wanted.isMet).map(\.version).max()
        let version = newest ?? app.definitions.newestVersion(of: wanted.id) ?? .initial
        return (address, version.description)
    }

    /// None where the app cannot be called. The call itself then says why.
    private func services(at address: String, for app: Application) async throws -> [ServiceKey] {
        guard let provider = try? await app.session.broker.request(Resolve(address: address)) else { return [] }
        return try await invocation.ask(ListApps(bundleID: provider.bundleID)).flatMap(\.registration.services)
    }

    private func discover(for app: Application) async throws -> String {
        let offers = try await app.providers(of: wanted.id, version: wanted.version?.description)
        if let first = offers.first, first.isDefault || offers.count == 1 { return first.address }
        guard offers.isEmpty else {
            throw AppKineticsError(
                .invalidArgument,
                "Several apps provide \(wanted.id): \(offers.map(\.address).cell).\nName one with --to, or choose for good with: appkinetics service default \(wanted.id) BUNDLE"
            )
        }
        // Calling an app that discovery left out gets the broker to say what is wrong with it.
        let registered = try await invocation.ask(ListApps()).map(\.registration)
        guard let unavailable = registered.first(where: { $0.services.contains { $0.id == wanted.id } }) else {
            let hint =
                wanted.id.nearest(among: registered.flatMap(\.services).map(\.id)).map { " Did you mean \($0)?" } ?? ""
            throw AppKineticsError(
                .serviceNotFound,
                "No app provides \(wanted.id).\(hint)\nSee what each provides with: appkinetics app list")
        }
        return unavailable.bundleID
    }

    private func seal(_ paths: [String], in app: Application) async throws -> [Attachment] {
        var attachments: [Attachment] = []
        for path in paths {
            let source = try Files.openRegularFile(path)
            let meter = ProgressMeter(Path.name(of: path), total: try source.status().size)
            defer { meter.finish() }
            attachments.append(
                try await app.files.attachment(sealing: source, named: Path.name(of: path), progress: meter.update))
        }
        return attachments
    }

    /// Returns the name that each file came with, and the path that it got.
    private func save(_ attachments: [Attachment], from files: SecureFiles, in folder: String?) async throws -> [Value]
    {
        guard !attachments.isEmpty else { return [] }
        guard let folder else {
            let amount = attachments.count == 1 ? "a file" : "\(attachments.count) files"
            Console.say("The reply has \(amount). To keep such files, add: --save DIR")
            return []
        }
        try Files.makeFolder(folder)
        var saved: [Value] = []
        for attachment in attachments {
            let meter = ProgressMeter(attachment.name, total: attachment.size)
            defer { meter.finish() }
            let path = try await Workers.run { checkCancellation in
                try files.writePlain(attachment, into: folder) { done in
                    meter.update(done)
                    try checkCancellation()
                }
            }
            if Descriptor.standardError.isTerminal { Console.say("Saved \(path.quoted).") }
            saved.append(["name": .string(attachment.name), "path": .string(path)])
        }
        return saved
    }
}
