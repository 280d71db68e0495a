import AppKinetics
import KineticsBridge
import KineticsCatalog
import KineticsSystem

/// An `ak_app`. It turns each thing that C asks into a task.
final class AppBox: Exported, Sendable {
    /// Hands a request to C, on the library's thread.
    typealias Callback = @Sendable (RequestBox) -> Void

    private enum State {
        case unauthorized
        case authorizing
        case open(Bridge, DirectProvider)
        /// C has freed it before it was open.
        case abandoned
    }

    private static let gracePeriod: Duration = .seconds(5)
    private static let callOptions: [String] = ["timeout", "attachments", "foreground", "activationToken", "progress"]

    let loop: EventLoop
    let inbox: Inbox = Inbox()
    private let state: Guarded<State> = Guarded(.unauthorized)

    init() throws {
        try Fork.check()
        loop = try EventLoop.shared()
        try Fork.watch(loop)
    }

    func bridge() throws -> Bridge {
        guard case .open(let bridge, _) = state.value else {
            throw AppKineticsError(
                .notAuthorized, #"The app is not authorized yet. Run the operation "authorize" first."#)
        }
        return bridge
    }

    /// The library's thread would wait for itself.
    func allowedWait(_ milliseconds: Int32) -> Int32 { loop.isOwnThread ? 0 : milliseconds }

    func checkMayBlock() throws {
        guard loop.isOwnThread else { return }
        throw AppKineticsError(
            .invalidArgument,
            "A handler runs on the library's thread, and cannot wait there. Start a task instead, or take requests with ak_next_request."
        )
    }

    // MARK: Operations

    func start(_ operation: String, arguments: Value) throws -> TaskBox {
        let task = TaskBox(of: self)
        task.run(on: loop, try prepare(operation, arguments: arguments, onProgress: task.note))
        return task
    }

    /// Most calls have no options but a timeout, and need no task of Swift's.
    func startCall(
        to address: String, service: String, version: String, method: String, params: Value, options: Value,
        willWait: Bool
    ) throws -> TaskBox {
        let options = options == .null ? nil : try Fields(options, at: "options", known: Self.callOptions)
        if options?.entries.keys.allSatisfy({ $0 == "timeout" }) != false {
            let task = TaskBox(of: self)
            let call = try DirectCall(
                from: bridge().app, to: address, service: service, version: version, method: method, params: params,
                timeout: options.map { try $0.timeout(or: Application.defaultTimeout) } ?? Application.defaultTimeout,
                readsOwnReply: willWait
            ) { task.end(with: .reply($0)) }
            if let call {
                task.follow(call)
                return task
            }
        }
        let route: [String: Value] = [
            "to": .string(address), "service": .string(service), "version": .string(version), "method": .string(method),
            "params": params,
        ]
        return try start("call", arguments: .dictionary(route.merging(options?.entries ?? [:]) { given, _ in given }))
    }

    func startProviding(_ service: ServiceKey, to callback: Callback?) throws -> TaskBox {
        let task = TaskBox(of: self)
        task.run(on: loop, providing(service, through: try bridge(), to: callback))
        return task
    }

    private func prepare(_ operation: String, arguments: Value, onProgress: @escaping @Sendable (CallProgress) -> Void)
        throws -> Bridge.Work
    {
        guard operation == "authorize" else {
            return try bridge().prepare(operation, arguments: arguments, onProgress: onProgress)
        }
        let authorization = try Authorization(arguments)
        try state.withLock { state in
            guard case .unauthorized = state else {
                throw AppKineticsError(.invalidArgument, "The app is authorized already, or is being authorized.")
            }
            state = .authorizing
        }
        return Operation.doing { [self] in
            do {
                let waker = try Descriptor.counter()
                let app = try await authorization.run()
                if !open(app, with: DirectProvider(for: app, waker: waker)) { await app.close() }
            } catch {
                state.withLock { $0 = .unauthorized }
                throw error
            }
        }
    }

    /// Returns false where nobody wants the app any more.
    private func open(_ app: Application, with provider: DirectProvider) -> Bool {
        let provide = Operation("provide", ["service", "version"]) { [unowned self] input in
            providing(try input.fields.service(), through: input.bridge, to: nil)
        }
        let close = Operation("close", ["gracePeriod"]) { input in
            let gracePeriod = try input.fields.seconds("gracePeriod") ?? Self.gracePeriod
            return Operation.doing { [app = input.app] in await app.close(gracePeriod: gracePeriod) }
        }
        let bridge = Bridge(for: app, isOutsider: false, adding: [provide, close])
        app.whenEnded { [inbox, handles = bridge.handles] reason in
            inbox.end(because: reason)
            // One that was left in a transaction would keep the app's other processes out.
            handles.releaseAll(of: SecureDatabase.self)
        }
        return state.withLock { state in
            guard case .authorizing = state else { return false }
            state = .open(bridge, provider)
            return true
        }
    }

    // MARK: Providing

    func nextRequest(milliseconds: Int32) throws -> RequestBox? {
        if milliseconds != 0 {
            try checkMayBlock()
            let nanoseconds = milliseconds < 0 ? Int.max : Int(milliseconds) * 1_000_000
            let isUndisturbed = provider?.readBriefly(nanoseconds: nanoseconds) { inbox.isIdle }
            if isUndisturbed == false { return try inbox.nextRequest(milliseconds: 0) }
        }
        return try inbox.nextRequest(milliseconds: milliseconds)
    }

    private var provider: DirectProvider? {
        guard case .open(_, let provider) = state.value else { return nil }
        return provider
    }

    private func providing(_ service: ServiceKey, through bridge: Bridge, to callback: Callback?) -> Bridge.Work {
        let names = RequestBox.Service(service)
        return Operation.doing { [self] in
            try await provider?.provide(service) { [self] job in
                let request = RequestBox(job, for: names, in: self, through: bridge)
                if let callback {
                    job.whenCancelled(request.noteCancellation)
                    loop.post { callback(request) }
                } else {
                    let place = inbox.add(request)
                    job.whenCancelled { [inbox] in
                        inbox.withdrawRequest(at: place)
                        request.noteCancellation()
                    }
                }
            }
        }
    }

    // MARK: Closing

    /// On the library's thread it only begins to close.
    func free() {
        let opened: Bridge? = state.withLock { state in
            if case .open(let bridge, _) = state { return bridge }
            state = .abandoned
            return nil
        }
        guard let bridge = opened else { return }
        let task = TaskBox(of: self)
        task.run(
            on: loop,
            Operation.doing {
                await bridge.app.close(gracePeriod: Self.gracePeriod)
                bridge.handles.releaseAll()
            })
        _ = try? task.takeResult()
    }
}
