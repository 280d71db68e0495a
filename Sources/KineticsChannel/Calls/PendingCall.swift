import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Whoever waits for a request. It is told in the middle of a channel's work, so it must not call back at once.
package protocol Caller {
    /// A send or a stream's request has reached the provider. A reply may still follow.
    mutating func wasDelivered()
    /// A stream has more for `Consumer.takeItems`.
    func itemsArrived()
    func progressed(_ progress: CallProgress)
    /// Called exactly once. A stream's items may still wait to be taken.
    mutating func ended(with outcome: Result<Answer, any Error>)
}

extension Caller {
    package func itemsArrived() {}
    package func progressed(_ progress: CallProgress) {}
}

/// A reply, a failure or items, still encoded, so that the caller's task and not the loop pays for reading them.
package final class Answer: Sendable {
    package let message: IncomingMessage
    package let leases: [DescriptorLease]
    package let sender: String

    init(_ message: IncomingMessage, leases: [DescriptorLease], from sender: String) {
        self.message = message
        self.leases = leases
        self.sender = sender
    }
}

/// One request, from the consumer's side. It ends exactly once.
package final class PendingCall {
    private static let mostRetries: Int = 3

    let target: Consumer.Target
    let isSend: Bool
    let timeout: Duration?
    /// What the provider must have offered for this request to be sent to it.
    let feature: Feature?
    /// Nil unless it asks for a stream.
    let items: IncomingStream?
    /// It is asked only of a provider that can give it.
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    package var wantsProgress: Bool = false
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    var deadline: Instant = .never
    /// Its number on the channel, or zero while it waits for one.
    var number: UInt64 = 0
    package internal(set) var channel: ConsumerChannel?
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    var caller: (any Caller)?
    /// Kept until delivery, since it goes to another process if the provider says goodbye first.
    private(set) var message: OutgoingMessage?
    package private(set) var hasEnded: Bool = false
    private var retries: Int = 0

    package init(
        _ message: OutgoingMessage, to target: Consumer.Target, timeout: Duration?, needing feature: Feature? = nil
    ) {
        self.message = message
        self.target = target
        self.timeout = timeout
        self.feature = feature
        isSend = message.kind == .send
        items = message.kind == .stream ? IncomingStream() : nil
    }

    var isDelivered: Bool { message == nil }

    /// Nil once it is delivered.
    var route: Route? { message.flatMap { try? Route(bytes: $0.route) } }

    /// The lane that this call is on, if no other request waits there.
    package var laneToItself: (any LaneSocket)? {
        guard !isSend, let channel, channel.unansweredCount == 1 else { return nil }
        return channel.lane?.socket
    }

    /// Counts one more attempt to reach another process. False once there have been too many, since a provider may
    /// go away every time.
    func noteRetry() -> Bool {
        retries += 1
        return retries <= Self.mostRetries
    }

    /// The time that the person takes does not count.
    func extendDeadline(forWaitSince since: Instant, until now: Instant) {
        if let timeout { deadline = min(deadline + (now - since), now + timeout) }
    }

    func markDelivered() {
        message = nil
        if isSend { deadline = .never }
        if isSend || items != nil { caller?.wasDelivered() }
    }

    func end(with outcome: Result<Answer, any Error>) {
        guard !hasEnded else { return }
        if case .success = outcome, !isDelivered { markDelivered() }
        hasEnded = true
        message = nil
        channel = nil
        var waiting = caller.take()
        waiting?.ended(with: outcome)
    }
}
