import KineticsModel
import KineticsProtocol

/// The publishing side of an app: a channel for each subscriber, and on it a feed for each topic.
package final class Publisher {
    /// One subscribing app.
    private final class Audience {
        let patience: LeastPatience
        /// By topic.
        var feeds: [Subscriber: [String: Feed]] = [:]

        init(patience: LeastPatience) { self.patience = patience }
    }

    /// Beyond this, an app has processes that subscribed to other topics and left, and their channels are given up.
    private static let mostChannelsPerApp: Int = 2 * Limits.subscribersPerApp

    private let consumer: Consumer
    private let context: ChannelContext
    private var audiences: [String: Audience] = [:]

    init(consumer: Consumer, context: ChannelContext) {
        self.consumer = consumer
        self.context = context
    }

    /// Sends encoded events to all that the broker has just named. `done` is called once, perhaps before this returns,
    /// and must not call back.
    package func publish(
        _ events: [[UInt8]], on route: Route, to subscribers: [Subscriber], then done: @escaping (Publication) -> Void
    ) {
        forgetFeeds(of: route.service.id, except: Set(subscribers))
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
        var hasReported = false
        for feed in takeAllFeeds() {
            feed.stop()
            if feed.reportLosses() { hasReported = true }
        }
        return hasReported
    }

    /// The same, for a broker that would hang up on such a report.
    func stopSilently() {
        for feed in takeAllFeeds() { feed.stop() }
    }

    private func takeAllFeeds() -> [Feed] {
        exchange(&audiences, with: [:]).values.flatMap { $0.feeds.values.flatMap(\.values) }
    }

    private func feed(of route: Route, to subscriber: Subscriber) -> Feed {
        let audience = audiences[subscriber.bundleID] ?? Audience(patience: LeastPatience(at: context.scheduler.now))
        if let feed = audience.feeds[subscriber]?[route.service.id] { return feed }
        let feed = Feed(of: route, to: subscriber, sharing: audience.patience, consumer: consumer, context: context)
        audience.feeds[subscriber, default: [:]][route.service.id] = feed
        audiences[subscriber.bundleID] = audience
        return feed
    }

    /// Processes that subscribe and leave again must not use up this app's channels. Their backlogs go too, so that no
    /// old event comes after a newer one where the broker has named the same process in another way.
    private func forgetFeeds(of topic: String, except current: Set<Subscriber>) {
        for audience in audiences.values {
            let isCrowded = audience.feeds.count > Self.mostChannelsPerApp
            for (subscriber, feeds) in audience.feeds where !current.contains(subscriber) {
                for stale in isCrowded ? Array(feeds.keys) : [topic] {
                    forgetFeed(of: stale, to: subscriber, in: audience)
                }
            }
        }
    }

    private func forgetFeed(of topic: String, to subscriber: Subscriber, in audience: Audience) {
        guard let feed = audience.feeds[subscriber]?[topic], !feed.isAwaited else { return }
        feed.stop()
        feed.reportLosses()
        audience.feeds[subscriber]?[topic] = nil
        guard audience.feeds[subscriber]?.isEmpty == true else { return }
        audience.feeds[subscriber] = nil
        consumer.close(Consumer.Target(subscriber))
    }
}
