import KineticsModel
import KineticsProtocol
import KineticsSystem

/// The items that one handler yields. Those of one turn share a message, and the handler waits when credit runs out.
package final class OutgoingStream {
    package enum Offer {
        case taken
        /// The channel should be flushed before the handler goes on, since it may not suspend for a long time.
        case takenAndDue
        /// Call `whenReady`, and offer the item again.
        case mustWait
    }

    private enum State {
        case open(OpenStreams)
        case ended(AppKineticsError)
    }

    private static var batchBytes: Int { 32 << 10 }
    /// How long a handler that never suspends may keep its items to itself.
    private static var batchNanoseconds: Int64 { 1_000_000 }

    let number: UInt64
    let route: [UInt8]
    private let scheduler: any Scheduler
    private var state: State
    /// The items that are not in a message yet. The stream had credit when the first of them came.
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    private var batch: CBORWriter?
    private var batchDeadline: Instant = Instant(nanoseconds: 0)
    private var costSent: UInt64 = 0
    private var credit: UInt64 = StreamCredit.window
    /// Set when it is woken, so that it gets one message in even if other streams have filled the channel again.
    private var hasTurn: Bool = false
    private var waiters: [Promise<Void>] = []

    init(number: UInt64, route: [UInt8], among streams: OpenStreams, on scheduler: any Scheduler) {
        self.number = number
        self.route = route
        self.scheduler = scheduler
        state = .open(streams)
    }

    // MARK: For the handler

    /// An item past the limits throws, and leaves the stream as it was.
    package func offer(_ item: Value) throws -> Offer {
        if batch == nil {
            let streams = try openStreams()
            guard mayStartMessage(among: streams) else { return .mustWait }
            batch = CBORWriter()
            streams.batchBegun(by: self)
        }
        try batch?.append(item)
        if let size = batch?.count, size >= Self.batchBytes {
            sendBatch()
            return .takenAndDue
        }
        return scheduler.now < batchDeadline ? .taken : .takenAndDue
    }

    /// An item with attachments is a message of its own.
    package func offer(_ message: OutgoingMessage) throws -> Offer {
        let streams = try openStreams()
        sendBatch()
        guard mayStartMessage(among: streams) else { return .mustWait }
        send(message)
        return .takenAndDue
    }

    /// For an offer that must wait. It is kept when that is worth repeating, which includes the end of the stream.
    package func whenReady() throws -> Promise<Void> {
        let ready = Promise<Void>()
        if hasCredit { try openStreams().awaitTurn(for: self) }
        waiters.append(ready)
        return ready
    }

    package func stopWaiting(for ready: Promise<Void>) { waiters.removeAll { $0 === ready } }

    // MARK: For the channel

    func receiveCredit(_ total: UInt64) throws {
        guard total <= costSent + StreamCredit.window else {
            throw AppKineticsError.violation("more than a window of credit for a stream")
        }
        let hadCredit = hasCredit
        credit = max(credit, total)
        if case .open(let streams) = state, !hadCredit, hasCredit, !waiters.isEmpty { streams.awaitTurn(for: self) }
    }

    func sendBatch() {
        guard let items = batch.take(), items.count > 0 else { return }
        send(OutgoingMessage(.items, body: items.encoded))
    }

    func takeTurn() {
        hasTurn = true
        wakeWaiters()
    }

    /// Items that are in no message yet are dropped, and later ones throw `reason`.
    func end(because reason: AppKineticsError) {
        state = .ended(reason)
        batch = nil
        wakeWaiters()
    }

    private var hasCredit: Bool { costSent < credit }

    private func openStreams() throws -> OpenStreams {
        switch state {
        case .open(let streams): return streams
        case .ended(let reason): throw reason
        }
    }

    private func mayStartMessage(among streams: OpenStreams) -> Bool {
        streams.channel.leaveLaneUnlessPermitted()
        guard hasCredit, streams.isFlowing, hasTurn || streams.hasRoom else { return false }
        hasTurn = false
        return true
    }

    private func send(_ message: OutgoingMessage) {
        guard case .open(let streams) = state else { return }
        costSent += StreamCredit.cost(bytes: message.body.count, hasAttachments: !message.descriptors.isEmpty)
        batchDeadline = scheduler.now.adding(nanoseconds: Self.batchNanoseconds)
        streams.channel.send(message, answering: number)
    }

    private func wakeWaiters() {
        for waiter in exchange(&waiters, with: []) { waiter.succeed(()) }
    }
}
