import KineticsCatalog
import KineticsChannel
import KineticsProtocol
import KineticsSystem

/// A route that has been checked, with what its definition says of it.
final class KnownRoute: Sendable {
    let route: Route
    /// Nil where the service has no definition, and anything passes.
    let method: ServiceDefinition.Method?
    let isForeground: Bool

    init(_ route: Route, definitions: DefinitionLibrary) throws {
        self.route = route
        isForeground = ForegroundService.includes(route.service.id)
        method = try definitions[route.service]?.method(named: route.method)
    }

    var purpose: ChannelPurpose { isForeground ? .foreground : .service }
}

/// One request, from the consumer's side. It ends exactly once. Use it under the loop's lock.
final class PendingCall: @unchecked Sendable {
    /// A reply that is still encoded, so that the caller's task and not the lock pays for reading it.
    final class Answer: Sendable {
        let message: IncomingMessage
        let leases: [DescriptorLease]
        let sender: String

        init(_ message: IncomingMessage, leases: [DescriptorLease], from sender: String) {
            (self.message, self.leases, self.sender) = (message, leases, sender)
        }
    }

    let target: Consumer.Target
    let route: KnownRoute
    let isSend: Bool
    let timeout: Duration?
    var deadline: Instant = .never
    /// Kept until delivery, for a provider that says goodbye first.
    var message: OutgoingMessage?
    /// Its number on the channel, or zero while it waits for one.
    var number: UInt64 = 0
    var channel: ConsumerChannel?
    /// Resumed with the reply to a call, or with nil on the delivery of a send.
    var caller: UnsafeContinuation<Answer?, any Error>?
    /// For the reply that may follow a send.
    let lateReply: Promise<Answer>?
    private(set) var hasEnded: Bool = false
    private var retries: Int = 0

    init(_ message: OutgoingMessage, to target: Consumer.Target, route: KnownRoute, timeout: Duration?) {
        (self.target, self.route, self.timeout, isSend) = (target, route, timeout, message.kind == .send)
        lateReply = isSend ? Promise() : nil
        self.message = message
    }

    var isDelivered: Bool { message == nil }

    /// Whether to try another process, after one went away before the channel was up. That is bounded, since a
    /// provider may crash every time.
    func noteRetry() -> Bool {
        retries += 1
        return retries <= 3
    }

    func markDelivered() {
        message = nil
        guard isSend else { return }
        deadline = .never
        caller.take()?.resume(returning: nil)
    }

    func end(with outcome: Result<Answer, any Error>) {
        guard !hasEnded else { return }
        if case .success = outcome { markDelivered() }
        (hasEnded, message, channel) = (true, nil, nil)
        lateReply?.resolve(outcome)
        caller.take()?.resume(with: outcome.map { $0 })
    }
}
