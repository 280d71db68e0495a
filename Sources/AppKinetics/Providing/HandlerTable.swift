import KineticsProtocol
import KineticsSystem

/// A bare closure is wrapped anew each time that it enters or leaves an optional or a dictionary, and this is not.
struct TaskHandler {
    let run: RequestHandler
}

enum Handler {
    case task(TaskHandler)
    case direct(DirectProvider, DirectProvider.Taker)

    init(run: @escaping RequestHandler) { self = .task(TaskHandler(run: run)) }
}

/// Which handler answers which service. While the app starts, it holds the requests whose handlers may yet come.
final class HandlerTable {
    /// Answers unlock traffic, where this process can act as a delegate.
    var delegateHandler: RequestHandler?

    private let bundleID: String
    private let foreground: ForegroundRequests
    private let loop: EventLoop
    private var handlers: [ServiceKey: Handler] = [:]
    private var registeredServices: [ServiceKey]?
    /// Set from the first handler on, while the app may still be about to provide its other services.
    private var startUp: Alarm?
    /// By the order of their arrival. A send stays held even after its channel has closed.
    private var held: [Int: HeldRequest] = [:]
    private var lastHeld: Int = 0

    init(of bundleID: String, foreground: ForegroundRequests, on loop: EventLoop) {
        self.bundleID = bundleID
        self.foreground = foreground
        self.loop = loop
    }

    var services: [ServiceKey] { Array(handlers.keys) }

    func add(_ handler: Handler, for service: ServiceKey) throws {
        guard handlers[service] == nil else {
            throw AppKineticsError(
                .invalidArgument,
                "\(service) is already provided. Call provide once for each version, and switch on request.method.")
        }
        guard handlers.count < Limits.servicesPerApp else { throw Presence.tooManyServices }
        handlers[service] = handler
        if startUp == nil {
            startUp = Alarm(on: loop) { [unowned self] in startHeldRequests() }
            startUp?.set(after: Limits.launch)
        }
        if registeredServices?.allSatisfy({ handlers[$0] != nil }) == true { startUp?.cancel() }
        startHeldRequests()
    }

    /// Nil where the request should be held, because the service is registered and its handler may yet come.
    func handler(for service: ServiceKey, purpose: ChannelPurpose) throws -> Handler? {
        if purpose == .foreground { return Handler { [foreground] in try await foreground.handle($0) } }
        let handler = purpose.isUnlockTraffic ? delegateHandler.map(Handler.init(run:)) : handlers[service]
        if let handler { return handler }
        if startUp?.isSet == true, registeredServices?.contains(service) == true { return nil }
        throw service.notFound(in: bundleID, among: services)
    }

    /// No more handlers will come, so the requests that are held fail.
    func endStartUp() {
        startUp?.cancel()
        startHeldRequests()
    }

    func apply(_ change: SessionChange) {
        switch change {
        case .appState(let state): registeredServices = state.services
        case .ended:
            startUp?.cancel()
            handlers = [:]
            delegateHandler = nil
            for request in held.values { request.cancel() }
        case .definitions, .missed, .outage: break
        }
    }

    func hold(_ request: HeldRequest) {
        lastHeld += 1
        held[lastHeld] = request
        request.onCancel = { [unowned self, place = lastHeld] in held[place] = nil }
    }

    private func startHeldRequests() {
        for (place, request) in held.sorted(by: { $0.key < $1.key }) {
            let found: Handler?
            do {
                found = try handler(for: request.service, purpose: request.purpose)
            } catch {
                found = Handler { _ in throw error }
            }
            guard let found else { continue }
            held[place] = nil
            request.start(found)
        }
    }
}
