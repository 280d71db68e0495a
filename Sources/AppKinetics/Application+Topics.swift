import KineticsProtocol
import KineticsSystem

extension Application {
    /// Tells every subscriber of a topic, and launches those that are registered for it.
    ///
    /// ```swift
    /// try await app.publish("com.example.notes.changed", params: ["name": "plan.md"])
    /// ```
    ///
    /// It returns once each has the event or has been given up on. A stopped subscriber is not waited for, and a silent
    /// one for a second at most. The event is sealed to each, and goes to nobody whom policy keeps from the topic.
    @discardableResult
    public func publish(_ topic: String, params: Value = .null) async throws -> Publication {
        try await publish(topic, contentsOf: [params])
    }

    /// Publishes several events in order, and waits only once. If one is refused, none is published.
    @discardableResult
    public func publish(_ topic: String, contentsOf events: [Value]) async throws -> Publication {
        let route = try TopicAction.publish.route(for: topic)
        try session.broker.require(.topics)
        if let definition = definitions.topics[topic] {
            for event in events { try definition.checkEvent(params: event) }
        }
        let encoded = try events.map(CBORWriter.encode)
        // The list is asked for each time. With a remembered one, an event could pass by a process that has subscribed.
        let subscribers = try await request(FetchSubscribers(topic: topic), askingForConsentTo: route)
        let outcome = Promise<Publication>()
        try session.publisher.withLock { publisher in
            if let reason = session.broker.endReason { throw reason }
            publisher.publish(encoded, on: route, to: subscribers, then: outcome.succeed)
        }
        do {
            return try await outcome.value
        } catch {
            throw AppKineticsError(wrapping: error).delivered(.unknown)
        }
    }

    /// Subscribes to a topic. Every event that is published after this has returned arrives, or is counted as dropped.
    ///
    /// - Parameters:
    ///   - topic: It is named like a service.
    ///   - sender: The bundle ID of the only publisher to hear. By default any that policy allows.
    /// - Returns: The events.
    /// - Throws: `notAllowed` or another ``AppKineticsError`` where policy keeps this app from the topic.
    public func subscribe(_ topic: String, from sender: String? = nil) async throws -> Subscription {
        let interest = Interest(topic: topic, sender: sender)
        try interest.check()
        try session.broker.require(.topics)
        try await request(
            CheckInterest(interest: interest), askingForConsentTo: TopicAction.subscribe.route(for: topic))
        return try await subscribe(regardlessOfPolicy: interest)
    }

    /// The broker applies policy to each event, so this gets none while the topic is forbidden, and all once it is not.
    package func subscribe(regardlessOfPolicy interest: Interest) async throws -> Subscription {
        let subscription = try Subscription(to: interest, among: session.mailboxes, broker: session.broker)
        try await session.broker.announce { $0.interests = session.mailboxes.value.interests }
        subscription.noteThatBrokerKnows()
        return subscription
    }

    /// For a retired process, which has no later event with which to tell its handler what the app has missed.
    package func leaveForNextProcess(missed count: Int, of topic: String) async throws {
        let app = Subscriber(bundleID: bundleID, endpoint: nil, mayLaunch: true)
        // Until the broker has heard that this process is gone, it would hand the count straight back.
        try await session.broker.announce { _ in }
        session.broker.connection.withLock { $0.notify(EventsUndelivered(subscriber: app, topic: topic, count: count)) }
        // Any answer shows that the broker has it.
        try await session.broker.announce { _ in }
    }

    @discardableResult
    private func request<Request: ControlRequest>(_ request: Request, askingForConsentTo route: Route) async throws
        -> Request.Answer
    {
        do {
            return try await session.broker.request(request)
        } catch let error as AppKineticsError where error.needsConsent && session.settings.mayPrompt {
            try await session.delegateClient.obtainConsent(to: route, at: nil)
            return try await session.broker.request(request)
        }
    }
}
