/// Work that can be told to stop.
package protocol Cancellable {
    func cancel()
}

/// How a part tells others that something of its own has changed, without knowing who they are.
///
/// Subscribers hear at once, in the order in which they subscribed.
@usableFromInline
package final class Changes<Change> {
    private struct Entry {
        let number: Int
        let handler: (Change) -> Void
    }

    private struct Subscription: Cancellable {
        let changes: Changes
        let number: Int

        func cancel() { changes.entries.removeAll { $0.number == number } }
    }

    private var entries: [Entry] = [] {
        didSet { hasSubscribers = !entries.isEmpty }
    }
    private var lastNumber: Int = 0
    @usableFromInline private(set) var hasSubscribers: Bool = false

    package init() {}

    /// The handler is kept until the result is cancelled or `removeAll` is called. Dropping the result does nothing.
    @discardableResult
    package func subscribe(_ handler: @escaping (Change) -> Void) -> any Cancellable {
        lastNumber += 1
        entries.append(Entry(number: lastNumber, handler: handler))
        return Subscription(changes: self, number: lastNumber)
    }

    /// For a subscriber that listens for as long as it lives. This does not keep it alive, so `handler` must use the
    /// one that it is given.
    package func subscribe<Subscriber: AnyObject>(
        _ subscriber: Subscriber, _ handler: @escaping (Subscriber, Change) -> Void
    ) {
        subscribe { [weak subscriber] change in
            if let subscriber { handler(subscriber, change) }
        }
    }

    /// A provider reports twice for each call, mostly to nobody. Inlining spares that the cost of generic code.
    @inlinable package func report(_ change: Change) {
        if hasSubscribers { tellSubscribers(of: change) }
    }

    @usableFromInline func tellSubscribers(of change: Change) {
        for entry in entries { entry.handler(change) }
    }

    package func removeAll() { entries = [] }
}
