import KineticsModel
import KineticsProtocol
import KineticsSystem

/// One topic's events on their way to one subscriber: one send at a time, with all that has gathered behind the last.
///
/// Giving up on the subscriber only ends the wait. The events still go if it recovers, except the oldest of too many.
final class Feed: Flushable {
    /// A publication that waits for its events, which have these numbers.
    private struct Waiter {
        let numbers: ClosedRange<Int>
        let tally: Tally
    }

    private struct Send {
        let call: PendingCall
        let lastNumber: Int
        let eventsAccountedFor: Int
        /// How many nanoseconds it may take without costing any patience.
        let allowance: Int64
        var isOverdue: Bool = false
        /// Nil until it has ended.
        var delivery: Delivery?
    }

    /// The time during which publications wait for the present send.
    private struct Wait {
        let began: Instant
        /// Later than `began` if the subscriber first had to be launched, or had to find a new broker.
        var reachableSince: Instant
    }

    private struct Listener: Caller {
        let feed: Feed

        func wasDelivered() { feed.sendEnded(.yes) }

        func ended(with outcome: Result<Answer, any Error>) {
            if case .failure(let error) = outcome { feed.sendEnded(AppKineticsError(wrapping: error).delivered) }
        }
    }

    /// A process that runs confirms 64 KiB well within this.
    private static let allowance: Duration = .milliseconds(5)
    private static let checkInterval: Duration = .milliseconds(25)

    private let subscriber: Subscriber
    private let route: Route
    private let consumer: Consumer
    private let context: ChannelContext
    private let leastPatience: LeastPatience
    private var backlog: Backlog = Backlog()
    private var waiters: Queue<Waiter> = Queue()
    private var send: Send?
    private var wait: Wait?
    private var patience: Patience
    private var alarm: Alarm?

    init(
        of route: Route, to subscriber: Subscriber, sharing leastPatience: LeastPatience, consumer: Consumer,
        context: ChannelContext
    ) {
        self.route = route
        self.subscriber = subscriber
        self.consumer = consumer
        self.context = context
        self.leastPatience = leastPatience
        patience = leastPatience.patience
        alarm = Alarm(on: context.scheduler) { [unowned self] in checkWait() }
    }

    var isAwaited: Bool { !waiters.isEmpty }

    /// `events` is not empty.
    func add(_ events: [[UInt8]], for tally: Tally) {
        let first = backlog.lastNumber + 1
        for event in events { backlog.append(event) }
        if send?.isOverdue == true {
            tally.count(wasDelivered: false)
        } else {
            waiters.append(Waiter(numbers: first...backlog.lastNumber, tally: tally))
        }
        trimBacklog()
        context.scheduler.deferFlush(self)
    }

    /// Gives up on all that has not left.
    func stop() {
        if let call = send?.call, send?.delivery == nil {
            // What has been written to a broker that still runs arrives, even at a subscriber that is stopped now.
            let isOnItsWay = call.channel?.isSuspended == false
            consumer.cancel(call)
            if isOnItsWay, send?.delivery == .unknown { send = nil }
        }
        concludeSend()
        endWait(since: nil, allowing: 0)
        abandonBacklog()
    }

    /// Has the broker tell of dropped events, when no further send is coming that could. Returns whether it was asked.
    @discardableResult
    func reportLosses() -> Bool {
        guard backlog.dropped > 0, let relay = context.relay else { return false }
        let count = exchange(&backlog.dropped, with: 0)
        relay.transport.notify(EventsUndelivered(subscriber: subscriber, topic: route.service.id, count: count))
        return true
    }

    func flush() {
        if let delivery = send?.delivery {
            concludeSend()
            if delivery != .yes { reportLosses() }
        }
        if send == nil, !backlog.isEmpty { startSend() }
        guard let send, wait == nil, !waiters.isEmpty else { return }
        let now = context.scheduler.now
        wait = Wait(began: now, reachableSince: now)
        alarm?.set(at: now.adding(nanoseconds: send.allowance))
    }

    // MARK: Sending

    private func startSend() {
        guard let batch = try? backlog.nextBatch() else { return }
        let message = OutgoingMessage(.send, route: route.bytes, body: EncodedValue(batch.body))
        let call = PendingCall(message, to: Consumer.Target(subscriber), timeout: nil, needing: .topics)
        send = Send(
            call: call, lastNumber: batch.lastNumber, eventsAccountedFor: batch.eventsAccountedFor,
            allowance: Self.allowance.nanoseconds * Int64(1 + batch.body.count / EventBatch.lastStart))
        consumer.start(call, for: Listener(feed: self))
    }

    private func sendEnded(_ delivery: Delivery) {
        guard send != nil, send?.delivery == nil else { return }
        send?.delivery = delivery
        context.scheduler.deferFlush(self)
    }

    private func concludeSend() {
        guard let ended = send.take() else { return }
        // No reply is wanted, so the channel can forget the send.
        consumer.cancel(ended.call)
        guard ended.delivery == .yes else {
            endWait(since: wait?.began, allowing: ended.allowance)
            // Events in doubt count as dropped, which at worst makes a subscriber catch up for nothing.
            backlog.dropped += ended.eventsAccountedFor
            abandonBacklog()
            return
        }
        endWait(since: wait?.reachableSince, allowing: ended.allowance)
        patience.forgiveDebt(at: context.scheduler.now)
        while let waiter = waiters.first, waiter.numbers.upperBound <= ended.lastNumber {
            waiters.popFirst()
            waiter.tally.count(wasDelivered: true)
        }
    }

    private func abandonBacklog() {
        giveUp()
        backlog.dropAll()
    }

    private func trimBacklog() { backlog.trim(keepingFrom: waiters.first?.numbers.lowerBound ?? .max) }

    // MARK: Waiting

    private func checkWait() {
        guard let send, send.delivery == nil, var wait else { return }
        let now = context.scheduler.now
        let channel = send.call.channel
        let patienceLeft = patience.left(at: now)
        let isOnItsWay = channel?.isSuspended == true && patienceLeft > 0 && now < wait.began + Limits.launch
        if isOnItsWay { wait.reachableSince = now }
        self.wait = wait
        let deadline = wait.reachableSince.adding(nanoseconds: send.allowance + max(0, patienceLeft))
        let isStopped = (channel?.peer?.endpoint ?? subscriber.endpoint).map(context.isStopped) ?? false
        if now < deadline, !isStopped {
            alarm?.set(at: min(deadline, now + Self.checkInterval))
            return
        }
        self.send?.isOverdue = true
        endWait(since: wait.began, allowing: send.allowance)
        giveUp()
        trimBacklog()
    }

    private func endWait(since start: Instant?, allowing allowance: Int64) {
        let now = context.scheduler.now
        if let start { patience.spend(now.nanoseconds - start.nanoseconds - allowance, at: now) }
        leastPatience.note(patience, at: now)
        wait = nil
        alarm?.cancel()
    }

    private func giveUp() {
        while let waiter = waiters.popFirst() { waiter.tally.count(wasDelivered: false) }
    }
}
