import AppKinetics
import KineticsSystem

/// Turns a GD consumer's requests into sends, which reach each app in sequence, and their replies into callbacks.
final class ConsumerAdapter: Sendable {
    struct OutgoingRequest: Sendable {
        let id: String = UUID().uuidString
        var address: String
        let service: String
        let version: String
        let method: String
        let params: Value
        let paths: [String]
        let foreground: Foreground
        /// Callbacks that are already on the queue check it too, so that none follows a cancellation.
        fileprivate let isCancelled: Guarded<Bool> = Guarded(false)
    }

    private struct State {
        var undelivered: [String: (request: OutgoingRequest, task: Task<Void, Never>)] = [:]
        /// For each app, a promise that is fulfilled once the latest request to it has been delivered or has failed.
        /// The next request waits for it.
        var turns: [String: Promise<Void>] = [:]
    }

    static let shared: ConsumerAdapter = ConsumerAdapter()

    private let runtime: Runtime = .shared
    private let weakDelegate: WeakDelegate = WeakDelegate()
    private let state: Guarded<State> = Guarded(State())

    var delegate: (any GDServiceClientDelegate)? {
        get { weakDelegate.object as? any GDServiceClientDelegate }
        set { weakDelegate.object = newValue }
    }

    func send(_ unresolved: OutgoingRequest) throws {
        var resolved = unresolved
        let app = try runtime.application()
        resolved.address = try runtime.checkAddress(unresolved.address, for: app)
        let request = resolved
        let attachments = try Inbox.attachments(at: request.paths, in: app)
        try app.checkRequest(
            service: request.service, version: request.version, method: request.method, params: request.params,
            attachments: attachments.count)
        runtime.trace(
            "Request \(request.id) to \(request.address): \(request.service)@\(request.version) \(request.method).")

        state.withLock { state in
            let previous = state.turns[request.address]
            let turn = Promise<Void>()
            state.turns[request.address] = turn
            // The task takes the files out of this, so that no file stays open while it waits for a reply that may
            // never come.
            let files = Guarded(attachments)
            let task = runtime.start {
                try? await previous?.uncancellableValue
                let receipt = await self.deliver(
                    request,
                    files.withLock { files in
                        defer { files = [] }
                        return files
                    }, from: app)
                turn.succeed(())
                await self.awaitReply(to: request, receipt, in: app)
            }
            state.undelivered[request.id] = (request, task)
        }
    }

    func cancel(_ id: String?, to address: String) -> Bool {
        let cancelled = state.withLock { state in
            let matching = state.undelivered.values.filter {
                $0.request.address == address && (id == nil || $0.request.id == id)
            }
            for (request, _) in matching {
                request.isCancelled.withLock { $0 = true }
                state.undelivered[request.id] = nil
            }
            return matching
        }
        for (_, task) in cancelled { task.cancel() }
        return !cancelled.isEmpty
    }

    private func deliver(_ request: OutgoingRequest, _ attachments: [Attachment], from app: Application) async
        -> Receipt?
    {
        defer { state.withLock { $0.undelivered[request.id] = nil } }
        guard !request.isCancelled.value else { return nil }
        for path in request.paths {
            notifyDelegate(of: request) {
                $0.gdServiceClientDidStartSending(
                    to: request.address, withFilename: path, correspondingToRequestID: request.id)
            }
        }
        do {
            let receipt = try await app.send(
                request.address, service: request.service, version: request.version, method: request.method,
                params: request.params,
                attachments: attachments, foreground: request.foreground, timeout: Application.defaultTimeout,
                sendersID: request.id)
            state.withLock { $0.undelivered[request.id] = nil }
            notifyDelegate(of: request) {
                $0.gdServiceClientDidFinishSending(
                    to: request.address, withAttachments: request.paths, withParams: request.params.asObject,
                    correspondingToRequestID: request.id)
            }
            return receipt
        } catch {
            report(.failure(error), for: request, in: app)
            return nil
        }
    }

    private func awaitReply(to request: OutgoingRequest, _ receipt: Receipt?, in app: Application) async {
        do {
            if let reply = try await receipt?.replyIfAny() { report(.success(reply), for: request, in: app) }
        } catch {
            report(.failure(error), for: request, in: app)
        }
    }

    private func report(_ outcome: Result<Reply, any Error>, for request: OutgoingRequest, in app: Application) {
        Inbox.queue.async { [self] in
            do {
                let reply = try outcome.get()
                let paths = try Inbox.store(reply.attachments, from: request.address, in: app) { progress in
                    notifyDelegate(of: request) { delegate in
                        switch progress {
                        case .count(let count):
                            delegate.gdServiceClientWillStartReceiving(
                                from: request.address, numberOfAttachments: count, forRequestID: request.id)
                        case .file(let path, let size):
                            delegate.gdServiceClientWillStartReceiving(
                                from: request.address, attachmentPath: path, fileSize: size, forRequestID: request.id)
                        }
                    }
                }
                notifyDelegate(of: request) { [params = reply.params] in
                    $0.gdServiceClientDidReceive(
                        from: request.address, withParams: params.asObject, withAttachments: paths,
                        correspondingToRequestID: request.id)
                }
            } catch {
                notifyDelegate(of: request) {
                    $0.gdServiceClientDidReceive(
                        from: request.address, withParams: NSError.services(error), withAttachments: [],
                        correspondingToRequestID: request.id)
                }
            }
        }
    }

    private func notifyDelegate(
        of request: OutgoingRequest, _ callback: @escaping (any GDServiceClientDelegate) -> Void
    ) {
        runtime.post { if !request.isCancelled.value, let delegate = self.delegate { callback(delegate) } }
    }
}
