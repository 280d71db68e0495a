import AppKinetics
import KineticsProtocol
import KineticsSystem

/// An app that this process has opened itself.
struct OpenedApp: ActingApp {
    typealias File = Attachment

    let app: Application
    let invocation: Invocation

    // MARK: Files

    func checkMayExport() throws { try app.files.checkMayExport() }

    func writePlain(_ attachment: Attachment, to target: Descriptor, progress: (Int) throws -> Void) throws {
        try app.files.writePlain(attachment, to: target, progress: progress)
    }

    func entry(at path: String) async throws -> FileEntry? { try await app.files.item(at: path).map(Self.entry) }

    func list(_ folder: String) async throws -> FolderListing {
        let strays = Guarded<[String]>([])
        let items = try await app.files.list(folder) { path in strays.withLock { $0.append(path) } }
        return FolderListing(entries: items.map(Self.entry), strays: strays.value)
    }

    func remove(_ path: String) async throws { try await app.files.remove(path) }

    func file(at path: String) async throws -> Attachment { try await app.files.attachment(at: path) }

    func importFile(
        _ source: Descriptor, to path: String, progress: @escaping SecureFiles.Progress,
        checkInterruption: @escaping @Sendable () throws -> Void
    ) async throws {
        try await app.files.importFile(source, to: path, progress: progress, checkInterruption: checkInterruption)
    }

    func seal(_ source: Descriptor, named name: String, progress: SecureFiles.Progress?) async throws -> Attachment {
        try await app.files.attachment(sealing: source, named: name, progress: progress)
    }

    // MARK: Other apps

    func chooseProvider(of wanted: ServiceRequirement, named address: String?) async throws -> ProviderChoice.Chosen {
        try await ProviderChoice(invocation: invocation, wanted: wanted).choose(named: address, for: app)
    }

    func send(_ request: OutgoingRequest<Attachment>) async throws {
        try await app.send(
            request.address, service: request.service, version: request.version, method: request.method,
            params: request.params, attachments: request.attachments, foreground: request.foreground,
            timeout: request.timeout)
    }

    func call(_ request: OutgoingRequest<Attachment>, onProgress: ProgressHandler?) async throws -> Received<Attachment>
    {
        guard let onProgress else {
            return Self.received(
                try await app.call(
                    request.address, service: request.service, version: request.version, method: request.method,
                    params: request.params, attachments: request.attachments, foreground: request.foreground,
                    timeout: request.timeout))
        }
        return Self.received(
            try await app.call(
                request.address, service: request.service, version: request.version, method: request.method,
                params: request.params, attachments: request.attachments, foreground: request.foreground,
                timeout: request.timeout, onProgress: onProgress))
    }

    func stream(
        _ request: OutgoingRequest<Attachment>, onProgress: ProgressHandler?,
        onItem: (Received<Attachment>, Bool) async throws -> Void
    ) async throws -> Received<Attachment>? {
        let stream = try await app.stream(
            request.address, service: request.service, version: request.version, method: request.method,
            params: request.params, attachments: request.attachments, foreground: request.foreground,
            timeout: request.timeout, onProgress: onProgress)
        var items = stream.makeAsyncIterator()
        while let item = try await items.next() { try await onItem(Self.received(item), items.hasBufferedItem) }
        return stream.reply.map(Self.received)
    }

    func publish(_ topic: String, params: Value) async throws -> Publication {
        try await app.publish(topic, params: params)
    }

    func subscribe(_ topic: String, from sender: String?) async throws -> any EventFeed {
        Feed(subscription: try await app.subscribe(topic, from: sender), app: app)
    }

    func open(_ url: String) async throws { try await app.open(url) }

    private struct Feed: EventFeed {
        let subscription: Subscription
        let app: Application

        func read(_ body: (TopicEvent<Value>, Bool) async throws -> Void) async throws {
            var events = subscription.makeAsyncIterator()
            while let event = try await events.next() { try await body(event, events.hasBufferedItem) }
        }

        func stop() async { await app.close(gracePeriod: .zero) }
    }

    private static func received(_ reply: Reply) -> Received<Attachment> {
        Received(params: reply.params, attachments: reply.attachments)
    }

    private static func entry(_ item: SecureFiles.Item) -> FileEntry {
        FileEntry(
            name: item.name, isFolder: item.isFolder, size: item.size, modified: ISO8601.string(from: item.modified))
    }
}
