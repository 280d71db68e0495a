import KineticsModel

/// What an app does with a topic. Access rules know these as the topic's methods.
package enum TopicAction: String, Sendable {
    case publish, subscribe

    package func route(for topic: String) throws -> Route {
        try Identifier.checkTopic(topic)
        return try Route(service: topic, version: Version.initial.description, method: rawValue)
    }
}

/// The events that one subscription wants.
package struct Interest: Codable, Hashable, Sendable {
    package static let tooMany: AppKineticsError = AppKineticsError(
        .limitExceeded,
        "An app can subscribe to \(Limits.topicsPerApp) topics at most. Tell events apart by their parameters.")

    package let topic: String
    /// Nil for any publisher.
    package let sender: String?

    package init(topic: String, sender: String?) {
        self.topic = topic
        self.sender = sender
    }

    package func check() throws {
        try Identifier.checkTopic(topic)
        if let sender { try Identifier.checkBundleID(sender) }
    }

    package func covers(_ publisher: String) -> Bool { sender == nil || sender == publisher }
}

/// Fails where announcing this interest would bring the process no event.
package struct CheckInterest: ControlRequest {
    package static let name: String = "checkInterest"

    package var interest: Interest

    package init(interest: Interest) {
        self.interest = interest
    }
}

/// Where one copy of an event goes.
package struct Subscriber: Codable, Hashable, Sendable {
    package let bundleID: String
    /// Nil for a registered app of which no process has subscribed.
    package let endpoint: Endpoint?
    /// Whether the app is launched for the event if there is no such process, or if it has just left.
    package let mayLaunch: Bool

    package init(bundleID: String, endpoint: Endpoint?, mayLaunch: Bool) {
        self.bundleID = bundleID
        self.endpoint = endpoint
        self.mayLaunch = mayLaunch
    }
}

/// Who is to get this app's next events on a topic.
package struct FetchSubscribers: ControlRequest {
    package typealias Answer = [Subscriber]
    package static let name: String = "subscribers"

    package var topic: String

    package init(topic: String) {
        self.topic = topic
    }
}

/// A publisher has given up on events, and has no later one with which to say so.
package struct EventsUndelivered: Notice {
    package static let name: String = "undelivered"

    package var subscriber: Subscriber
    package var topic: String
    package var count: Int

    package init(subscriber: Subscriber, topic: String, count: Int) {
        self.subscriber = subscriber
        self.topic = topic
        self.count = count
    }
}

/// The broker passes that on to the subscriber.
package struct EventsMissed: Notice {
    package static let name: String = "missed"
    /// Counts are a peer's word, so they are capped where adding them up cannot overflow.
    package static let largestCount: Int = 1 << 48

    package var topic: String
    package var sender: String
    package var count: Int

    package init(topic: String, sender: String, count: Int) {
        self.topic = topic
        self.sender = sender
        self.count = count
    }

    package static func sum(_ first: Int, _ second: Int) -> Int {
        min(min(first, largestCount) + min(second, largestCount), largestCount)
    }
}
