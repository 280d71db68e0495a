import AppKinetics
import FoundationEssentials
import KineticsBridge
import KineticsProtocol
import KineticsSystem

/// An app that `serve` has open. This process holds no key: it reads and writes ordinary files itself, and passes bytes.
struct ServedApp: ActingApp {
    /// An attachment that `serve` holds until this is dropped.
    final class File: NamedFile {
        let name: String
        let size: Int
        let handle: Value
        private let client: RPCClient

        init(_ description: Value, heldThrough client: RPCClient) {
            name = description["name"]?.string ?? ""
            size = Int(description["size"]?.integer ?? 0)
            handle = description["handle"] ?? .null
            self.client = client
        }

        deinit { client.release(handle) }
    }

    static let loss: AppKineticsError = AppKineticsError(
        .notAuthorized, "The serve that started this command has ended, and the app was open only there. Run it again.")

    private static let blockBytes: Int = 1 << 20

    let client: RPCClient

    init(over socket: Descriptor, on loop: EventLoop) throws {
        client = try RPCClient(over: socket, on: loop, loss: Self.loss)
    }

    // MARK: Files

    func checkMayExport() throws { try client.runBlocking("command.checkMayExport") }

    func writePlain(_ attachment: File, to target: Descriptor, progress: (Int) throws -> Void) throws {
        var done = 0
        // Even an empty file is read once, since that is what checks the policy and the seal.
        while true {
            let range: Value = [
                "handle": attachment.handle, "offset": .integer(Int64(done)), "count": .integer(Int64(Self.blockBytes)),
            ]
            let block = try client.runBlocking("attachment.read", range) { try progress(done) }.bytes ?? Data()
            try block.withUnsafeBytes { try target.write($0) }
            done += block.count
            try progress(done)
            if block.count < Self.blockBytes { return }
        }
    }

    func entry(at path: String) async throws -> FileEntry? {
        let entry = try await client.run("command.entry", ["path": .string(path)])
        return entry == .null ? nil : try entry.decode(FileEntry.self)
    }

    func list(_ folder: String) async throws -> FolderListing {
        try await client.run("command.list", ["path": .string(folder)]).decode()
    }

    func remove(_ path: String) async throws { try await client.run("files.remove", ["path": .string(path)]) }

    func file(at path: String) async throws -> File {
        File(try await client.run("files.attachment", ["path": .string(path)]), heldThrough: client)
    }

    func importFile(
        _ source: Descriptor, to path: String, progress: @escaping SecureFiles.Progress,
        checkInterruption: @escaping @Sendable () throws -> Void
    ) async throws {
        let draft = try await client.run("draft.open", ["path": .string(path)])["handle"] ?? .null
        try await copy(source, to: draft, with: "draft.write", progress: progress)
        try checkInterruption()
        try await client.run("draft.commit", ["handle": draft])
    }

    func seal(_ source: Descriptor, named name: String, progress: SecureFiles.Progress?) async throws -> File {
        let upload = try await client.run("upload.open")["handle"] ?? .null
        try await copy(source, to: upload, with: "upload.write", progress: progress)
        return File(
            try await client.run("upload.finish", ["handle": upload, "name": .string(name)]), heldThrough: client)
    }

    private func copy(_ source: Descriptor, to handle: Value, with method: String, progress: SecureFiles.Progress?)
        async throws
    {
        try await Workers.run { checkCancellation in
            var block = [UInt8](repeating: 0, count: Self.blockBytes)
            var done = 0
            while true {
                let count = try block.withUnsafeMutableBytes {
                    try source.readSome(into: $0, checkCancellation: checkCancellation)
                }
                guard count > 0 else { return }
                let data = block.withUnsafeBytes { Data(UnsafeRawBufferPointer(rebasing: $0[..<count])) }
                let part: Value = ["handle": handle, "data": .bytes(data)]
                try client.runBlocking(method, part, checkCancellation: checkCancellation)
                done += count
                progress?(done)
            }
        }
    }

    // MARK: Other apps

    func chooseProvider(of wanted: ServiceRequirement, named address: String?) async throws -> ProviderChoice.Chosen {
        let service = wanted.version.map { "\(wanted.id)@\($0)" } ?? wanted.id
        return try await client.run("command.choose", ["service": .string(service), "to": .optional(address)]).decode()
    }

    func send(_ request: OutgoingRequest<File>) async throws { _ = try await run("send", request, onProgress: nil) }

    func call(_ request: OutgoingRequest<File>, onProgress: ProgressHandler?) async throws -> Received<File> {
        received(try await run("call", request, onProgress: onProgress))
    }

    func stream(
        _ request: OutgoingRequest<File>, onProgress: ProgressHandler?,
        onItem: (Received<File>, Bool) async throws -> Void
    ) async throws -> Received<File>? {
        let sequence = try await run("stream", request, onProgress: onProgress)
        while true {
            let batch: Value
            do {
                batch = try await client.run("next", sequence, onProgress: onProgress)
            } catch  where Task.isCancelled {
                // What was cancelled is only the wait, and the provider has had the request since the stream began.
                throw AppKineticsError(wrapping: error).delivered(.yes)
            }
            let items = batch["items"]?.array ?? []
            for (place, item) in items.enumerated() { try await onItem(received(item), place + 1 < items.count) }
            if batch["done"] == true { return batch["reply"].map(received) }
        }
    }

    func publish(_ topic: String, params: Value) async throws -> Publication {
        let counts = try await client.run("publish", ["topic": .string(topic), "params": params])
        return Publication(
            delivered: Int(counts["delivered"]?.integer ?? 0), givenUp: Int(counts["givenUp"]?.integer ?? 0))
    }

    func subscribe(_ topic: String, from sender: String?) async throws -> any EventFeed {
        let sequence = try await client.run("subscribe", ["topic": .string(topic), "from": .optional(sender)])
        return ServedFeed(reading: sequence, through: client)
    }

    func open(_ url: String) async throws {
        try await client.run("open", ["url": .string(url), "activationToken": activationToken])
    }

    /// The library takes it from its own environment, which in `serve` is not the handler's.
    private var activationToken: Value { .optional(Environment["XDG_ACTIVATION_TOKEN"]) }

    private func run(_ method: String, _ request: OutgoingRequest<File>, onProgress: ProgressHandler?) async throws
        -> Value
    {
        let foregrounds: [Foreground: Value] = [.sender: "sender", .receiver: "receiver"]
        var order: [String: Value] = [
            "to": .string(request.address), "service": .string(request.service), "version": .string(request.version),
            "method": .string(request.method), "params": request.params, "activationToken": activationToken,
        ]
        order["attachments"] = .array(request.attachments.map { ["handle": $0.handle] })
        order["timeout"] = .double((request.timeout ?? .zero) / Duration.seconds(1))
        order["foreground"] = foregrounds[request.foreground]
        if onProgress != nil { order["progress"] = true }
        // The files' handles must not be released before the request has gone.
        defer { withExtendedLifetime(request) {} }
        return try await client.run(method, .dictionary(order), onProgress: onProgress)
    }

    private func received(_ reply: Value) -> Received<File> {
        let files = (reply["attachments"]?.array ?? []).map { File($0, heldThrough: client) }
        return Received(params: reply["params"] ?? .null, attachments: files)
    }
}
