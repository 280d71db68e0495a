import KineticsModel
import KineticsSystem

/// The messages of one stream that wait for their reader, and the credit that the provider has been given.
final class IncomingStream {
    private var unread: Queue<Answer> = Queue()
    private var costReceived: UInt64 = 0
    private var costTaken: UInt64 = 0
    private var creditGiven: UInt64 = StreamCredit.window

    func add(_ items: Answer) throws {
        guard costReceived < creditGiven else { throw AppKineticsError.violation("items beyond their credit") }
        costReceived += items.cost
        unread.append(items)
    }

    func take() -> Answer? {
        guard let items = unread.popFirst() else { return nil }
        costTaken += items.cost
        return items
    }

    /// The credit to give, once half a window of it is owed.
    func renewCredit() -> UInt64? {
        let credit = costTaken + StreamCredit.window
        guard credit - creditGiven >= StreamCredit.window / 2 else { return nil }
        creditGiven = credit
        return credit
    }

    func discard() { unread = Queue() }
}

extension Answer {
    fileprivate var cost: UInt64 { StreamCredit.cost(bytes: message.body.count, hasAttachments: !leases.isEmpty) }
}
