import KineticsChannel
import KineticsProtocol
import KineticsSystem

/// The calling side of a session: one channel for each app that it talks to.
///
/// The async methods take the loop's lock themselves. Call the others under it.
final class Consumer: @unchecked Sendable {
    struct Target: Hashable {
        let purpose: ChannelPurpose
        let address: String?
        /// Gives a petition a channel of its own, so that the broker names the present delegate and the present key.
        var petition: RandomID?
    }

    private struct RouteName: Hashable {
        let service: String
        let version: String
        let method: String
    }

    private static let rememberedRoutes: Int = 256

    var channels: [ChannelID: ConsumerChannel] = [:]
    private unowned let session: Session
    /// The channels that take new requests. Others stay only for the replies that they are owed.
    private var current: [Target: ConsumerChannel] = [:]
    private var routes: [RouteName: KnownRoute] = [:]
    // Most calls repeat the last one, and comparing is cheaper than hashing.
    private var lastRoute: (name: RouteName, route: KnownRoute)?
    private var lastChannel: ConsumerChannel?

    init(session: Session) { self.session = session }

    func route(service: String, version: String, method: String) throws -> KnownRoute {
        let name = RouteName(service: service, version: version, method: method)
        if let lastRoute, lastRoute.name == name { return lastRoute.route }
        let route =
            try routes[name]
            ?? KnownRoute(Route(service: service, version: version, method: method), definitions: session.definitions)
        if routes.count >= Self.rememberedRoutes { routes = [:] }
        (routes[name], lastRoute) = (route, (name, route))
        return route
    }

    func forgetRoutes() { (routes, lastRoute) = ([:], nil) }

    /// Returns the reply to a call, or nil once a send is delivered.
    @inline(__always) func perform(_ call: PendingCall) async throws -> PendingCall.Answer? {
        let loop = session.loop
        return try await withTaskCancellationHandler {
            try await withUnsafeThrowingContinuation { caller in
                loop.withLock {
                    guard !call.hasEnded else {
                        return caller.resume(throwing: AppKineticsError(wrapping: CancellationError()))
                    }
                    call.caller = caller
                    if let timeout = call.timeout { call.deadline = .now + timeout }
                    submit(call)
                }
            }
        } onCancel: {
            // The runtime holds the task's lock here, and the loop resumes tasks while it holds its own.
            loop.post { loop.withLock { Self.abandon(call) } }
        }
    }

    static func abandon(_ call: PendingCall) {
        let error = AppKineticsError(wrapping: CancellationError())
        if let channel = call.channel { channel.abandon(call, because: error) } else { call.end(with: .failure(error)) }
    }

    func submit(_ call: PendingCall) {
        if let failure = session.endReason ?? session.outage { return call.end(with: .failure(failure)) }
        if let lastChannel, lastChannel.target == call.target { return lastChannel.add(call) }
        let channel = current[call.target] ?? ConsumerChannel(to: call.target, session: session)
        (current[call.target], channels[channel.id], lastChannel) = (channel, channel, channel)
        channel.add(call)
    }

    /// New requests for this target get a new channel from now on.
    func retire(_ channel: ConsumerChannel) {
        if current[channel.target] === channel { current[channel.target] = nil }
        if lastChannel === channel { lastChannel = nil }
    }

    func close(_ target: Target) { current[target]?.close(because: AppKineticsError(wrapping: CancellationError())) }

    func linkReady() {
        for channel in channels.values { channel.requestOpening() }
    }

    func failAll(_ reason: AppKineticsError) {
        for channel in channels.values { channel.close(because: reason) }
    }
}
