import AppKinetics
import KineticsCatalog
import KineticsSystem

/// A call, a send or a stream, as a client describes it.
private struct Order: Sendable {
    static let keys: [String] = ["to", "service", "version", "method", "timeout"] + Content.keys

    let address: String
    let service: String
    let version: String
    let method: String
    let content: Content
    let timeout: Duration?
    let onProgress: (@Sendable (CallProgress) -> Void)?

    init(_ input: Operation.Input, defaultTimeout: Duration?) throws {
        let fields = input.fields
        address = try fields.text("to")
        service = try fields.text("service")
        version = try fields.string("version") ?? Version.initial.description
        method = try fields.text("method")
        content = try input.bridge.contents.content(of: fields)
        timeout = try fields.timeout(or: defaultTimeout)
        onProgress = try fields.bool("progress") == true ? input.onProgress : nil
    }

    func call(as app: Application) async throws -> Reply {
        let attachments = try await content.attachments()
        guard let onProgress else {
            return try await app.call(
                address, service: service, version: version, method: method, params: content.params,
                attachments: attachments, foreground: content.foreground, timeout: timeout)
        }
        return try await app.call(
            address, service: service, version: version, method: method, params: content.params,
            attachments: attachments, foreground: content.foreground, timeout: timeout, onProgress: onProgress)
    }

    func send(as app: Application) async throws -> Receipt {
        try await app.send(
            address, service: service, version: version, method: method, params: content.params,
            attachments: content.attachments(), foreground: content.foreground, timeout: timeout)
    }

    func stream(as app: Application, reportingTo progress: ProgressSink?) async throws -> ReplyStream {
        try await app.stream(
            address, service: service, version: version, method: method, params: content.params,
            attachments: content.attachments(), foreground: content.foreground, timeout: timeout,
            onProgress: progress?.note)
    }
}

extension Operation {
    static let calling: [Operation] = [call, send, stream, next, release]

    private static let call: Operation = Operation("call", Order.keys + ["progress"]) { input in
        let order = try Order(input, defaultTimeout: Application.defaultTimeout)
        return { [app = input.app, handles = input.handles] in handles.describe(try await order.call(as: app)) }
    }

    private static let send: Operation = Operation("send", Order.keys + ["receipt"]) { input in
        let order = try Order(input, defaultTimeout: Application.defaultTimeout)
        let wantsReceipt = try input.fields.bool("receipt") == true
        if wantsReceipt { try input.handles.checkRoom() }
        return { [app = input.app, handles = input.handles] in
            let receipt = try await order.send(as: app)
            guard wantsReceipt else { return .null }
            return [
                "handle": handles.add(Batches(on: app.executor, handles: handles) { _ in try await receipt.reply() })
            ]
        }
    }

    private static let stream: Operation = Operation("stream", Order.keys + ["progress"]) { input in
        let order = try Order(input, defaultTimeout: nil)
        try input.handles.checkRoom()
        return { [app = input.app, handles = input.handles] in
            let progress = order.onProgress == nil ? nil : ProgressSink()
            let stream = try await order.stream(as: app, reportingTo: progress)
            let batches = Batches(on: app.executor, handles: handles, progress: progress) { offer in
                var items = stream.makeAsyncIterator()
                while let first = try await items.next() {
                    try await offerItems(from: first, &items, to: offer, handles)
                }
                return stream.reply
            }
            return ["handle": handles.add(batches)]
        }
    }

    private static let next: Operation = Operation("next", ["handle"]) { input in
        let batches = try input.handles.find(Batches.self, called: "a sequence", in: input.fields)
        return { [onProgress = input.onProgress] in try await batches.next(onProgress: onProgress) }
    }

    private static let release: Operation = Operation("release", ["handle"]) { input in
        let database = input.handles.release(try input.fields.requiredNumber("handle")) as? SecureDatabase
        return doing { await database?.close() }
    }

    /// The items that have come together go in one batch. An error among them follows those before it.
    private static func offerItems(
        from first: Reply, _ items: inout ReplyStream.AsyncIterator, to offer: Batches.Offer, _ handles: Handles
    ) async throws {
        var batch = [first]
        var failure: (any Error)?
        do {
            while items.hasBufferedItem, let item = try await items.next() { batch.append(item) }
        } catch {
            failure = error
        }
        try await offer { [batch] in Batches.items(batch.map(handles.describe)) }
        if let failure { throw failure }
    }
}
