import AppKinetics
import KineticsSystem

/// Carries a GD consumer's requests out as sends, in order for each app, and their replies back as callbacks.
final class ClientDesk: Sendable {
    struct Order: Sendable {
        let id: String = UUID().uuidString
        var address: String
        let service: String
        let version: String
        let method: String
        let params: Value
        let paths: [String]
        let foreground: Foreground
        /// Callbacks that are already on the queue look at it too.
        fileprivate let isCancelled: Guarded<Bool> = Guarded(false)
    }

    private struct State {
        var undelivered: [String: (order: Order, task: Task<Void, Never>)] = [:]
        /// Kept when the latest request to each app is out of the way.
        var turns: [String: Promise<Void>] = [:]
    }

    static let shared: ClientDesk = ClientDesk()

    private let runtime: Runtime = .shared
    private let weakDelegate: WeakDelegate = WeakDelegate()
    private let state: Guarded<State> = Guarded(State())

    var delegate: (any GDServiceClientDelegate)? {
        get { weakDelegate.object as? any GDServiceClientDelegate }
        set { weakDelegate.object = newValue }
    }

    func send(_ request: Order) throws {
        var resolved = request
        let app = try runtime.application()
        resolved.address = try runtime.checkAddress(request.address, for: app)
        let order = resolved
        let attachments = try Inbox.attachments(at: order.paths, in: app)
        try app.checkRequest(
            service: order.service, version: order.version, method: order.method, params: order.params,
            attachments: attachments.count)

        state.withLock { state in
            let (previous, turn) = (state.turns[order.address], Promise<Void>())
            state.turns[order.address] = turn
            // Emptied by the task, so that no file stays open while it waits for a reply that may never come.
            let files = Guarded(attachments)
            let task = runtime.start {
                try? await previous?.uncancellableValue
                let receipt = await self.deliver(
                    order,
                    files.withLock { files in
                        defer { files = [] }
                        return files
                    }, from: app)
                turn.succeed(())
                await self.awaitReply(to: order, receipt, in: app)
            }
            state.undelivered[order.id] = (order, task)
        }
    }

    func cancel(_ id: String?, to address: String) -> Bool {
        let cancelled = state.withLock { state in
            let matching = state.undelivered.values.filter {
                $0.order.address == address && $0.order.id == id ?? $0.order.id
            }
            for (order, _) in matching {
                order.isCancelled.withLock { $0 = true }
                state.undelivered[order.id] = nil
            }
            return matching
        }
        for (_, task) in cancelled { task.cancel() }
        return !cancelled.isEmpty
    }

    private func deliver(_ order: Order, _ attachments: [Attachment], from app: Application) async -> Receipt? {
        defer { state.withLock { $0.undelivered[order.id] = nil } }
        guard !order.isCancelled.value else { return nil }
        for path in order.paths {
            tell(of: order) {
                $0.gdServiceClientDidStartSending(
                    to: order.address, withFilename: path, correspondingToRequestID: order.id)
            }
        }
        do {
            let receipt = try await app.send(
                order.address, service: order.service, version: order.version, method: order.method,
                params: order.params,
                attachments: attachments, foreground: order.foreground, timeout: Application.defaultTimeout,
                sendersID: order.id)
            state.withLock { $0.undelivered[order.id] = nil }
            tell(of: order) {
                $0.gdServiceClientDidFinishSending(
                    to: order.address, withAttachments: order.paths, withParams: order.params.asObject,
                    correspondingToRequestID: order.id)
            }
            return receipt
        } catch {
            pass(.failure(error), for: order, in: app)
            return nil
        }
    }

    private func awaitReply(to order: Order, _ receipt: Receipt?, in app: Application) async {
        do {
            if let reply = try await receipt?.replyIfAny() { pass(.success(reply), for: order, in: app) }
        } catch {
            pass(.failure(error), for: order, in: app)
        }
    }

    private func pass(_ outcome: Result<Reply, any Error>, for order: Order, in app: Application) {
        Inbox.queue.async { [self] in
            do {
                let reply = try outcome.get()
                let paths = try Inbox.store(reply.attachments, from: order.address, in: app) { progress in
                    tell(of: order) { delegate in
                        switch progress {
                        case .count(let count):
                            delegate.gdServiceClientWillStartReceiving(
                                from: order.address, numberOfAttachments: count, forRequestID: order.id)
                        case .file(let path, let size):
                            delegate.gdServiceClientWillStartReceiving(
                                from: order.address, attachmentPath: path, fileSize: size, forRequestID: order.id)
                        }
                    }
                }
                tell(of: order) { [params = reply.params] in
                    $0.gdServiceClientDidReceive(
                        from: order.address, withParams: params.asObject, withAttachments: paths,
                        correspondingToRequestID: order.id)
                }
            } catch {
                tell(of: order) {
                    $0.gdServiceClientDidReceive(
                        from: order.address, withParams: NSError.services(error), withAttachments: [],
                        correspondingToRequestID: order.id)
                }
            }
        }
    }

    private func tell(of order: Order, _ callback: @escaping (any GDServiceClientDelegate) -> Void) {
        runtime.post { if !order.isCancelled.value, let delegate = self.delegate { callback(delegate) } }
    }
}
