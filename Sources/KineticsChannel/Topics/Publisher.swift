import KineticsModel
import KineticsProtocol

/// The publishing side of an app: a feed for each topic and subscriber, and a channel for each subscriber.
package final class Publisher {
    private let consumer: Consumer
    private let context: ChannelContext
    /// By topic.
    private var feeds: [String: [Subscriber: Feed]] = [:]
    private var feedCounts: [Subscriber: Int] = [:]

    init(consumer: Consumer, context: ChannelContext) {
        self.consumer = consumer
        self.context = context
    }

    /// Sends encoded events to all that the broker has just named. `done` is called once, perhaps before this returns,
    /// and must not call back.
    package func publish(
        _ events: [[UInt8]], on route: Route, to subscribers: [Subscriber], then done: @escaping (Publication) -> Void
    ) {
        let topic = route.service.id
        forgetFeeds(of: topic, except: Set(subscribers))
        guard !subscribers.isEmpty, !events.isEmpty else {
            done(Publication(delivered: 0, givenUp: 0))
            return
        }
        let tally = Tally(of: subscribers.count, then: done)
        for subscriber in subscribers { feed(of: route, to: subscriber).add(events, for: tally) }
    }

    /// Gives up on every event that has not left. Returns whether the broker has been told of any.
    @discardableResult
    package func stop() -> Bool {
        let all = feeds.values.flatMap(\.values)
        feeds = [:]
        feedCounts = [:]
        return all.map { $0.stop() }.contains(true)
    }

    private func feed(of route: Route, to subscriber: Subscriber) -> Feed {
        if let feed = feeds[route.service.id]?[subscriber] { return feed }
        let feed = Feed(of: route, to: subscriber, consumer: consumer, context: context)
        feeds[route.service.id, default: [:]][subscriber] = feed
        feedCounts[subscriber, default: 0] += 1
        return feed
    }

    /// Processes that subscribe and leave again must not use up this app's channels.
    private func forgetFeeds(of topic: String, except current: Set<Subscriber>) {
        for (subscriber, feed) in feeds[topic] ?? [:] where !current.contains(subscriber) && feed.isIdle {
            feeds[topic]?[subscriber] = nil
            feedCounts[subscriber]? -= 1
            guard feedCounts[subscriber] == 0 else { continue }
            feedCounts[subscriber] = nil
            consumer.close(Consumer.Target(subscriber))
        }
        if feeds[topic]?.isEmpty == true { feeds[topic] = nil }
    }
}

/// Counts what became of one publication at each of its subscribers.
final class Tally {
    private let subscribers: Int
    private let done: (Publication) -> Void
    private var delivered: Int = 0
    private var givenUp: Int = 0

    init(of subscribers: Int, then done: @escaping (Publication) -> Void) {
        self.subscribers = subscribers
        self.done = done
    }

    func count(wasDelivered: Bool) {
        if wasDelivered {
            delivered += 1
        } else {
            givenUp += 1
        }
        if delivered + givenUp == subscribers { done(Publication(delivered: delivered, givenUp: givenUp)) }
    }
}
