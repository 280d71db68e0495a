/// How a part tells others that something of its own has changed, without knowing who they are.
///
/// Subscribers hear at once, in the order in which they subscribed.
package final class Changes<Change> {
    private var subscribers: [(Change) -> Void] = []

    package init() {}

    /// The subscriber is not kept alive by this, so `handle` must use the one that it is given.
    package func subscribe<Subscriber: AnyObject>(
        _ subscriber: Subscriber, _ handle: @escaping (Subscriber, Change) -> Void
    ) {
        subscribers.append { [weak subscriber] change in
            if let subscriber { handle(subscriber, change) }
        }
    }

    package func report(_ change: Change) {
        for subscriber in subscribers { subscriber(change) }
    }
}
