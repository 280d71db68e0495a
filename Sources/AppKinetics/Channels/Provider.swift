import KineticsProtocol
import KineticsSystem

/// The answering side of a session: its handlers, and the channels that others have opened to it.
/// Use it under the loop's lock.
final class Provider: @unchecked Sendable {
    var channels: [ChannelID: ProviderChannel] = [:]
    /// Channels with held requests. A send stays held even after its channel has closed.
    var holding: [ChannelID: ProviderChannel] = [:]
    /// Answers unlock traffic, where this process can act as a delegate.
    var delegateHandler: RequestHandler?
    /// Takes URLs in place of the events, for a script app.
    var urlHandler: RequestHandler?
    /// Called whenever a request has ended or been acknowledged.
    var onProgress: (() -> Void)?
    private(set) var isRetiring: Bool = false
    /// Handlers that have not returned yet, whether or not anyone still waits for them.
    var runningHandlers: Int = 0
    var lastActivity: Instant = .now

    private unowned let session: Session
    private var handlers: [ServiceKey: Handler] = [:]
    private var loads: [String: ConsumerLoad] = [:]
    /// Runs while the app may still be getting round to providing its other services.
    private var startUp: Alarm?

    init(session: Session) { self.session = session }

    var services: [ServiceKey] { Array(handlers.keys) }

    func add(_ handler: @escaping RequestHandler, for service: ServiceKey) throws {
        guard handlers[service] == nil else {
            throw AppKineticsError(
                .invalidArgument,
                "\(service) is already provided. Call provide once for each version, and switch on request.method.")
        }
        guard handlers.count < Limits.servicesPerApp else { throw Presence.tooManyServices }
        handlers[service] = Handler(run: handler)
        if startUp == nil {
            startUp = Alarm(on: session.loop) { [unowned self] in releaseHeld() }
            startUp?.set(after: Limits.launch)
        }
        if session.state?.services.allSatisfy({ handlers[$0] != nil }) == true { startUp?.cancel() }
        releaseHeld()
    }

    /// Nil where the request should be held, because the service is registered and its handler may yet come.
    func handler(for service: ServiceKey, purpose: ChannelPurpose) throws -> Handler? {
        if purpose == .foreground { return Handler(run: foregroundHandler) }
        if let handler = purpose.isUnlockTraffic ? delegateHandler.map(Handler.init) : handlers[service] {
            return handler
        }
        if startUp?.isSet == true, session.state?.services.contains(service) == true { return nil }
        throw service.notFound(in: session.bundleID, among: services)
    }

    func accept(_ notice: ChannelOpened) {
        let load = loads[notice.peer.endpoint.bundleID] ?? ConsumerLoad()
        loads[notice.peer.endpoint.bundleID] = load
        let channel = ProviderChannel(notice, consumerLoad: load, session: session)
        channels[channel.id] = channel
        isRetiring ? channel.close(because: Self.closing) : channel.opened(notice)
    }

    func forgetRoutes() {
        for channel in channels.values { channel.forgetRoute() }
    }

    /// Takes no more requests. Consumers send those that were on their way to another process.
    func retire() {
        guard !isRetiring else { return }
        isRetiring = true
        startUp?.cancel()
        releaseHeld()
        for channel in channels.values { channel.sayGoodbye() }
    }

    /// Whether every handler has returned, and every consumer has confirmed what it was sent.
    var isSettled: Bool { runningHandlers == 0 && channels.values.allSatisfy(\.isSettled) }

    func closeAll() {
        if session.endReason != nil {
            startUp?.cancel()
            (handlers, holding, delegateHandler) = ([:], [:], nil)
        }
        for channel in channels.values { channel.close(because: Self.closing) }
    }

    private var foregroundHandler: RequestHandler {
        { [session] request in
            guard (request.service, request.method) != ForegroundService.frontRequest else {
                session.loop.withLock { session.events.relay(Event(kind: .frontRequest, sender: request.sender)) }
                return nil
            }
            let url =
                (request.service, request.method) == ForegroundService.openURL ? request.params["url"]?.string : nil
            guard url != nil || (request.service, request.method) == ForegroundService.raise else {
                throw request.methodNotFound
            }
            guard request.foreground == .receiver else {
                throw AppKineticsError(.invalidParams, "This request must ask for the foreground.")
            }
            if url != nil, let handler = session.loop.withLock({ session.provider.urlHandler }) {
                return try await handler(request)
            }
            session.loop.withLock {
                session.events.relay(request.foreground, from: request.sender, url: url)
            }
            return nil
        }
    }

    private func releaseHeld() {
        let channels = holding.values
        holding = [:]
        for channel in channels { channel.releaseHeld() }
    }

    private static let closing: AppKineticsError = AppKineticsError(.providerExited, "The provider is closing.")
}

/// A bare closure is wrapped anew each time that it enters or leaves an optional or a dictionary, and this is not.
struct Handler {
    let run: RequestHandler
}

/// Requests that a provider is working on.
struct Load {
    var requests: Int = 0
    var bytes: Int = 0

    mutating func add(requests: Int, bytes: Int) {
        self.requests += requests
        self.bytes += bytes
    }
}

/// One consumer app's load, across all its channels.
final class ConsumerLoad {
    var total: Load = Load()

    func check(for bundleID: String) throws {
        guard total.requests > Limits.requestsPerConsumer || total.bytes > Limits.requestBytesPerConsumer else {
            return
        }
        throw AppKineticsError(
            .limitExceeded,
            "\(bundleID) has more requests in progress with this provider than it may. Wait for some to end.")
    }
}
