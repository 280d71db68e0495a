/// Work that can be told to stop.
package protocol Cancellable {
    func cancel()
}

/// Those who want to hear of one kind of change. They are told in the order in which they subscribed.
package final class Subscribers<Change> {
    private struct Entry {
        let number: Int
        let handler: (Change) -> Void
    }

    private struct Subscription: Cancellable {
        let subscribers: Subscribers
        let number: Int

        func cancel() { subscribers.entries.removeAll { $0.number == number } }
    }

    private var entries: [Entry] = []
    private var lastNumber: Int = 0

    package init() {}

    /// The handler is kept until the result is cancelled or `removeAll` is called. Dropping the result does nothing.
    @discardableResult
    package func subscribe(_ handler: @escaping (Change) -> Void) -> any Cancellable {
        lastNumber += 1
        entries.append(Entry(number: lastNumber, handler: handler))
        return Subscription(subscribers: self, number: lastNumber)
    }

    package func publish(_ change: Change) {
        for entry in entries { entry.handler(change) }
    }

    package func removeAll() { entries = [] }
}
