import KineticsChannel
import KineticsProtocol
import KineticsSystem

/// This process's subscriptions. It also holds the events of the app's registered topics while nobody has subscribed to
/// them, since one of those may be why the process was launched.
final class Mailboxes {
    /// Those of the subscriptions that `end` has found open.
    private(set) var lastReadings: [Promise<Void>] = []
    /// By topic, how many events `end` has found that no subscription had taken.
    private(set) var unclaimed: [String: Int] = [:]
    private let bundleID: String
    private let isResident: Bool
    /// By topic.
    private var subscribed: [String: [Mailbox]] = [:]
    private var held: [String: Mailbox] = [:]
    private var registeredTopics: [String] = []
    private var endReason: AppKineticsError?

    init(of bundleID: String, isResident: Bool) {
        self.bundleID = bundleID
        self.isResident = isResident
    }

    /// What to announce.
    var interests: [Interest]? {
        let all = Set(subscribed.values.joined().map(\.interest))
        return all.isEmpty ? nil : all.sorted { ($0.topic, $0.sender ?? "") < ($1.topic, $1.sender ?? "") }
    }

    func open(for interest: Interest) throws -> Mailbox {
        if let endReason { throw endReason }
        let present = interests ?? []
        guard present.count < Limits.topicsPerApp || present.contains(interest) else { throw Interest.tooMany }
        let mailbox = Mailbox(for: interest)
        mailbox.isOpening = true
        if let earlier = held[interest.topic] { mailbox.takeOver(from: earlier) }
        subscribed[interest.topic, default: []].append(mailbox)
        return mailbox
    }

    /// Returns whether it was open.
    func close(_ mailbox: Mailbox) -> Bool {
        mailbox.reading.succeed(())
        let topic = mailbox.interest.topic
        guard let index = subscribed[topic]?.firstIndex(where: { $0 === mailbox }) else { return false }
        subscribed[topic]?.remove(at: index)
        if subscribed[topic]?.isEmpty == true { subscribed[topic] = nil }
        return true
    }

    /// Throws where nothing here wants the events.
    func deliver(_ batch: EventBatch, on topic: String, from sender: String) throws {
        let mailboxes = mailboxes(for: topic, from: sender)
        guard !mailboxes.isEmpty else {
            throw AppKineticsError(.serviceNotFound, "\(bundleID) does not subscribe to \(topic).")
        }
        for mailbox in mailboxes {
            mailbox.noteMissed(batch.dropped, from: sender)
            for event in batch.events { mailbox.add(event, from: sender) }
        }
    }

    /// Every subscription ends, after the events that it holds.
    func end(because reason: AppKineticsError) {
        endReason = endReason ?? reason
        for mailbox in subscribed.values.joined() { mailbox.end(because: reason.code == .cancelled ? nil : reason) }
        lastReadings += subscribed.values.joined().map(\.reading)
        subscribed = [:]
        for (topic, mailbox) in held where mailbox.count > 0 { unclaimed[topic] = mailbox.count }
        held = [:]
    }

    func apply(_ change: SessionChange) {
        switch change {
        case .appState(let state):
            registeredTopics = isResident ? state.topics ?? [] : []
            held = held.filter { registeredTopics.contains($0.key) }
        case .missed(let notice):
            for mailbox in mailboxes(for: notice.topic, from: notice.sender) { mailbox.note(notice) }
        case .ended(let reason): end(because: reason)
        case .definitions, .outage: break
        }
    }

    private func mailboxes(for topic: String, from sender: String) -> [Mailbox] {
        let open = subscribed[topic]?.filter { $0.interest.covers(sender) } ?? []
        guard open.isEmpty, endReason == nil, registeredTopics.contains(topic) else { return open }
        let mailbox = held[topic] ?? Mailbox(for: Interest(topic: topic, sender: nil))
        held[topic] = mailbox
        return [mailbox]
    }
}
