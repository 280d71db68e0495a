import AppKinetics
import KineticsProtocol
import KineticsSystem

/// Turns requests into a GD provider's callbacks, and its replies, which may come at any later time, into answers.
final class ProviderAdapter: Sendable {
    private struct OpenRequest {
        let responder: Responder
        /// Set for a call, whose handler waits. A send is answered by its responder.
        let answer: Promise<Reply?>?
    }

    private struct State {
        var readyApp: Application?
        var servingApp: Application?
        var open: [String: OpenRequest] = [:]
        var arrivals: Queue<String> = Queue()
        var lastReply: Task<Void, Never>?
    }

    static let shared: ProviderAdapter = ProviderAdapter()

    private let runtime: Runtime = .shared
    private let weakDelegate: WeakDelegate = WeakDelegate()
    private let state: Guarded<State> = Guarded(State())

    var delegate: (any GDServiceDelegate)? {
        get { weakDelegate.object as? any GDServiceDelegate }
        set {
            weakDelegate.object = newValue
            serveIfReady()
        }
    }

    /// Call it once the app has been told that it is authorized. Requests are served only from then on.
    func open() {
        state.withLock { $0.readyApp = runtime.authorized.value }
        serveIfReady()
    }

    func passOnFrontRequest(from sender: String, version: String) {
        runtime.trace("Front request from \(sender).")
        notifyDelegate {
            $0.gdServiceDidReceive(
                from: sender, forService: GDFrontRequestService, withVersion: version,
                forMethod: GDFrontRequestMethod, withParams: NSNull(), withAttachments: [],
                forRequestID: UUID().uuidString)
        }
    }

    func reply(to address: String?, requestID id: String, params: Any?, paths: [String], foreground: Foreground) throws
    {
        let app = try runtime.application()
        let failure = params.flatMap { $0 is any Error ? $0 as? NSError : nil }
        let reply = Reply(
            params: try Value(object: failure == nil ? params : nil),
            attachments: try Inbox.attachments(at: failure == nil ? paths : [], in: app), foreground: foreground)
        let outcome: Result<Reply, any Error> = failure.map { .failure($0.asReply) } ?? .success(reply)
        let echoed = UnsafeTransfer<Any>(failure ?? reply.params.asObject)
        try state.withLock { state in
            guard let request = state.open[id], address == nil || address == request.responder.sender else {
                Log.note(
                    "A reply to the request \(id.quoted) was dropped: it is unknown, cancelled or already answered.")
                return
            }
            try request.responder.check(reply)
            state.open[id] = nil
            let previous = state.lastReply
            let sender = request.responder.sender
            state.lastReply = runtime.start { [self] in
                await previous?.value
                for path in paths where outcome.isSuccess {
                    notifyDelegate {
                        $0.gdServiceDidStartSending(to: sender, withFilename: path, correspondingToRequestID: id)
                    }
                }
                if let answer = request.answer {
                    answer.resolve(outcome.map { $0 })
                } else {
                    await request.responder.answer(with: outcome)
                }
                notifyDelegate {
                    $0.gdServiceDidFinishSending(
                        to: sender, withAttachments: paths, withParams: echoed.content, correspondingToRequestID: id)
                }
            }
        }
    }

    private func serveIfReady() {
        let app: Application? = state.withLock { state in
            guard delegate != nil, let app = state.readyApp, app !== state.servingApp else { return nil }
            state.servingApp = app
            return app
        }
        guard let app else { return }
        runtime.start {
            do {
                try await app.provide(app.registeredServices) { try await self.handle($0, in: app) }
            } catch {
                Log.note("The app's services could not be provided. \(error)")
            }
        }
    }

    private func handle(_ request: Request, in app: Application) async throws -> Reply? {
        // Yielding lets a cancellation that arrived together with the request take effect before the app sees it.
        await Task.yield()
        try Task.checkCancellation()
        let answer = request.expectsReply ? Promise<Reply?>() : nil
        let delivery = Promise<Void>()
        let id = register(request, OpenRequest(responder: Responder(to: request, in: app), answer: answer))
        let sender = request.sender
        let service = request.service
        let method = request.method
        let params = request.params
        // Ported code compares versions as text.
        let version = app.registeredSpelling(of: request.version, for: service)
        runtime.trace("Request \(id) from \(sender): \(service)@\(request.version) \(method).")
        Inbox.queue.async { [self] in
            do {
                let paths = try Inbox.store(request.attachments, from: sender, in: app) { progress in
                    notifyDelegate { delegate in
                        switch progress {
                        case .count(let count):
                            delegate.gdServiceWillStartReceiving(
                                from: sender, numberOfAttachments: count, forRequestID: id)
                        case .file(let path, let size):
                            delegate.gdServiceWillStartReceiving(
                                from: sender, attachmentPath: path, fileSize: size, forRequestID: id)
                        }
                    }
                }
                runtime.post {
                    guard let delegate = self.delegate else {
                        delivery.fail(
                            AppKineticsError(.serviceNotFound, "\(app.bundleID) has no GDService delegate any more."))
                        return
                    }
                    delegate.gdServiceDidReceive(
                        from: sender, forService: service, withVersion: version, forMethod: method,
                        withParams: params.asObject, withAttachments: paths, forRequestID: id)
                    delivery.succeed(())
                }
            } catch {
                delivery.fail(error)
            }
        }
        do {
            // Waiting for the callback is what slows a consumer down to the app's pace.
            try await delivery.uncancellableValue
            guard let answer else { return nil }
            if !request.isAlwaysAnswered, forget(id) { return nil }
            return try await answer.value
        } catch {
            forget(id)
            throw error
        }
    }

    /// The consumer's own ID is used, as on other platforms, unless another request has it.
    private func register(_ request: Request, _ entry: OpenRequest) -> String {
        state.withLock { state in
            let id = request.sendersID.flatMap { state.open[$0] == nil && $0.utf8.count <= 64 ? $0 : nil } ?? request.id
            state.open[id] = entry
            guard entry.answer == nil else { return id }
            state.arrivals.append(id)
            if state.arrivals.count > Limits.answerableSends, let oldest = state.arrivals.popFirst(),
                state.open[oldest]?.answer == nil
            {
                state.open[oldest] = nil
            }
            return id
        }
    }

    /// It returns false if the request has been answered already.
    @discardableResult
    private func forget(_ id: String) -> Bool { state.withLock { $0.open.removeValue(forKey: id) != nil } }

    private func notifyDelegate(_ callback: @escaping (any GDServiceDelegate) -> Void) {
        runtime.post { if let delegate = self.delegate { callback(delegate) } }
    }
}

extension Result {
    fileprivate var isSuccess: Bool { (try? get()) != nil }
}
