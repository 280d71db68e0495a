import KineticsChannel
import KineticsProtocol
import KineticsSystem

/// The events that wait for one subscription's reader. Past its limit it drops the oldest, and counts them.
final class Mailbox {
    enum Step {
        case event(TopicEvent<Value>, isLast: Bool)
        /// With the reason, unless the app was closed in good order.
        case ended(AppKineticsError?)
        case wait(Promise<Void>)
    }

    private struct Entry {
        let sender: String
        let event: TopicEvent<Value>
        let weight: Int

        var count: Int { if case .dropped(let count) = event { count } else { 1 } }
    }

    private static let bytesPerCount: Int = 64

    let interest: Interest
    /// Kept once its reader has come to the end, or has gone.
    let reading: Promise<Void> = Promise()
    /// Set until the broker has answered the announcement of this subscription.
    var isOpening: Bool = false
    private var entries: Queue<Entry> = Queue()
    private var weight: Int = 0
    /// Events that were lost before the first entry.
    private var dropped: Int = 0
    private var ending: Step?
    private var change: Promise<Void>?

    init(for interest: Interest) { self.interest = interest }

    /// The events that it holds or has a count of.
    var count: Int { entries.elements.reduce(dropped) { EventsMissed.sum($0, $1.count) } }

    func add(_ event: EventBatch.Event, from sender: String) {
        add(Entry(sender: sender, event: .published(sender: sender, params: event.params), weight: event.weight))
    }

    func noteMissed(_ count: Int, from sender: String) {
        if count > 0 { add(Entry(sender: sender, event: .dropped(count: count), weight: Self.bytesPerCount)) }
    }

    /// What the broker reports to a new subscription was missed by earlier processes, and so before the held events.
    func note(_ notice: EventsMissed) {
        if isOpening {
            dropped = EventsMissed.sum(dropped, notice.count)
        } else {
            noteMissed(notice.count, from: notice.sender)
        }
    }

    /// Takes its share of what another has held for subscriptions that did not exist yet.
    func takeOver(from other: Mailbox) {
        dropped = exchange(&other.dropped, with: 0)
        other.weight = 0
        for entry in exchange(&other.entries, with: Queue()).elements {
            let owner = interest.covers(entry.sender) ? self : other
            owner.add(entry)
        }
    }

    /// The events that it holds are still given first.
    func end(because reason: AppKineticsError?) {
        if ending == nil { ending = .ended(reason) }
        change.take()?.succeed(())
    }

    func nextStep() -> Step {
        while case .dropped? = entries.first?.event { dropOldest() }
        if dropped > 0 { return .event(.dropped(count: exchange(&dropped, with: 0)), isLast: entries.isEmpty) }
        if let entry = entries.popFirst() {
            weight -= entry.weight
            return .event(entry.event, isLast: entries.isEmpty)
        }
        if let ending {
            reading.succeed(())
            return ending
        }
        let next = Promise<Void>()
        change = next
        return .wait(next)
    }

    private func add(_ entry: Entry) {
        entries.append(entry)
        weight += entry.weight
        while weight > Limits.unreadEventBytes, entries.count > 1 { dropOldest() }
        change.take()?.succeed(())
    }

    private func dropOldest() {
        guard let oldest = entries.popFirst() else { return }
        weight -= oldest.weight
        dropped = EventsMissed.sum(dropped, oldest.count)
    }
}
