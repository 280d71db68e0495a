/// What became of published events, counted in subscribing processes.
public struct Publication: Hashable, Sendable {
    /// Those that have the events.
    public let delivered: Int
    /// Those that were stopped, too slow or could not be launched. One that recovers while the publisher runs still gets
    /// the newest events, and each is told how many it has missed.
    public let givenUp: Int

    package init(delivered: Int, givenUp: Int) {
        self.delivered = delivered
        self.givenUp = givenUp
    }
}

/// What a subscriber gets.
public enum TopicEvent<Params: Sendable>: Sendable {
    /// An event. The sender is a bundle ID, as the broker and the channel's handshake have proved it.
    case published(sender: String, params: Params)
    /// So many events were lost at this point, because the subscriber had fallen behind or could not be reached.
    case dropped(count: Int)
}

extension TopicEvent: Equatable where Params: Equatable {}
