import KineticsModel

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
