import KineticsModel
import KineticsProtocol

/// What publishers and subscribers ask. The events themselves travel on channels.
struct TopicOperations {
    let authority: any RoutingAuthority
    let subscriptions: Subscriptions
    let tracker: CallTracker
    let audit: any Auditing

    func add(to operations: Operations) {
        operations.perform(CheckInterest.self, for: .open, check)
        operations.answer(FetchSubscribers.self, for: .open) { try subscribers(to: $0.topic, for: $1.openApp()) }
        operations.perform(EventsUndelivered.self, for: .open) { try passOn($0, from: $1.openApp()) }
    }

    private func check(_ request: CheckInterest, on connection: Connection) throws {
        let bundleID = try connection.openApp()
        let interest = request.interest
        try interest.check()
        if let sender = interest.sender { _ = try authority.access.apps.app(sender) }
        try checkRules(.subscribe, interest.topic, by: bundleID, with: interest.sender)
        guard connection.endpoint.map(subscriptions.hasRoom) == true else {
            throw AppKineticsError(
                .limitExceeded,
                "\(bundleID) already has \(Limits.subscribersPerApp) subscribing processes, which is the limit. Close some."
            )
        }
    }

    private func subscribers(to topic: String, for sender: String) throws -> [Subscriber] {
        let route = try TopicAction.publish.route(for: topic)
        do {
            try checkRules(.publish, topic, by: sender, with: nil)
        } catch {
            tracker.unheard(route, from: sender, outcome: "refused")
            throw error
        }
        let access = authority.access
        let processes = subscriptions.processes(subscribedTo: topic).filter { $0.wants(topic, from: sender) }
        let byApp = Dictionary(grouping: processes, by: \.key.bundleID)
        let registered = access.apps.bundleIDs(launchedFor: topic)
        var subscribers: [Subscriber] = []
        for bundleID in registered.union(byApp.keys).sorted()
        where access.admitsEvents(on: topic, from: sender, to: bundleID) {
            subscribers += Self.subscribers(
                of: bundleID, among: byApp[bundleID] ?? [], isRegistered: registered.contains(bundleID))
        }
        if subscribers.isEmpty { tracker.unheard(route, from: sender, outcome: "noSubscribers") }
        return subscribers
    }

    /// A registered app gets each event in a resident process, whatever commands also listen on its behalf.
    private static func subscribers(of bundleID: String, among processes: [SubscriberRecord], isRegistered: Bool)
        -> [Subscriber]
    {
        let residents = processes.count(where: \.isResident)
        let running = processes.map {
            Subscriber(
                bundleID: bundleID, endpoint: $0.endpoint, mayLaunch: isRegistered && $0.isResident && residents == 1)
        }
        guard isRegistered, residents == 0 else { return running }
        return running + [Subscriber(bundleID: bundleID, endpoint: nil, mayLaunch: true)]
    }

    /// The count is the publisher's word, so it goes only where that app's events could.
    private func passOn(_ notice: EventsUndelivered, from sender: String) throws {
        let access = authority.access
        let bundleID = notice.subscriber.endpoint?.bundleID ?? notice.subscriber.bundleID
        // A process that retires hands back the count that it could not pass on, whoever published those events.
        let isAdmitted = bundleID == sender || access.admitsEvents(on: notice.topic, from: sender, to: bundleID)
        guard notice.count > 0, isAdmitted else { return }
        let missed = EventsMissed(topic: notice.topic, sender: sender, count: notice.count)
        if let endpoint = notice.subscriber.endpoint, subscriptions.tell(endpoint, of: missed) { return }
        if notice.subscriber.mayLaunch, access.apps.bundleIDs(launchedFor: notice.topic).contains(bundleID) {
            subscriptions.tell(app: bundleID, of: missed)
        }
    }

    private func checkRules(_ action: TopicAction, _ topic: String, by app: String, with other: String?) throws {
        guard let refusal = try authority.access.refusal(of: action, on: topic, by: app, with: other) else { return }
        if !refusal.needsConsent { audit.record(.refused, app: app, refusal.message) }
        throw refusal
    }
}
