import KineticsProtocol
import KineticsSystem

/// The requests of one channel that have no number yet, oldest first.
struct WaitingCalls {
    /// Those that have ended stay until they are half of all, so that ending one does not search the queue.
    private var queue: Queue<PendingCall> = Queue()
    private var endedCount: Int = 0

    var isEmpty: Bool { queue.isEmpty }
    var all: [PendingCall] { queue.elements.filter { !$0.hasEnded } }

    mutating func append(_ call: PendingCall) { queue.append(call) }

    /// It may return one that has ended.
    mutating func popFirst() -> PendingCall? { queue.popFirst() }

    mutating func takeAll() -> [PendingCall] {
        let calls = all
        self = WaitingCalls()
        return calls
    }

    mutating func noteThatOneEnded() {
        endedCount += 1
        guard endedCount * 2 >= queue.count else { return }
        queue.removeAll(where: \.hasEnded)
        endedCount = 0
    }
}

/// The requests of one channel that have a number, until nothing more can come of them.
struct NumberedCalls {
    /// Calls that have no answer yet, and sends that are not delivered yet.
    private var unanswered: [UInt64: PendingCall] = [:]
    /// Delivered sends, which may still get a reply.
    private var answerable: [UInt64: PendingCall] = [:]
    /// In the order of their numbers. Some may have ended.
    private var undelivered: Queue<PendingCall> = Queue()
    private var oldestAnswerable: UInt64 = 0
    private var lastNumber: UInt64 = 0

    var hasRoom: Bool { unanswered.count < Limits.unansweredCalls }
    var unansweredCount: Int { unanswered.count }
    var isEmpty: Bool { unanswered.isEmpty && answerable.isEmpty }
    var all: [PendingCall] { Self.inOrder(Array(unanswered.values) + answerable.values) }
    var earliestDeadline: Instant { unanswered.values.lazy.map(\.deadline).min() ?? .never }

    /// Nil once it is answered, or, if it is a send, delivered.
    subscript(number: UInt64) -> PendingCall? { unanswered[number] }

    func contains(_ number: UInt64) -> Bool { unanswered[number] != nil || answerable[number] != nil }

    func unanswered(where isWanted: (PendingCall) -> Bool) -> [PendingCall] {
        Self.inOrder(unanswered.values.filter(isWanted))
    }

    /// Returns the number that the request is given.
    mutating func add(_ call: PendingCall) -> UInt64 {
        // Requests that were cancelled while the provider took nothing would otherwise pile up.
        if undelivered.count > 2 * Limits.unansweredCalls { undelivered.removeAll(where: \.hasEnded) }
        lastNumber += 1
        unanswered[lastNumber] = call
        undelivered.append(call)
        return lastNumber
    }

    mutating func remove(_ number: UInt64) -> PendingCall? {
        unanswered.removeValue(forKey: number) ?? answerable.removeValue(forKey: number)
    }

    /// Stops expecting the delivery of requests that the provider has said it will not take.
    mutating func expectNoDelivery(after number: UInt64) { undelivered.removeAll { $0.number > number } }

    mutating func expectNoDelivery(of call: PendingCall) { undelivered.removeAll { $0 === call } }

    /// The next request, up to that number, whose delivery has not been noted. A send becomes answerable.
    mutating func nextDelivered(upTo number: UInt64) -> PendingCall? {
        while let call = undelivered.first, call.number <= number {
            undelivered.popFirst()
            if call.hasEnded { continue }
            if call.isSend { answerable[call.number] = unanswered.removeValue(forKey: call.number) }
            return call
        }
        return nil
    }

    /// The oldest delivered send, if there are more of them than may be kept.
    mutating func surplusSend() -> PendingCall? {
        guard answerable.count > Limits.answerableSends else { return nil }
        while answerable[oldestAnswerable] == nil { oldestAnswerable += 1 }
        return answerable[oldestAnswerable]
    }

    private static func inOrder(_ calls: [PendingCall]) -> [PendingCall] { calls.sorted { $0.number < $1.number } }
}
