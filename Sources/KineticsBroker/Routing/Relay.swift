import KineticsModel
import KineticsProtocol

/// The broker's view of a channel: two ends, between which it passes sealed frames.
final class Relay {
    /// One end, and the flow of frames that it sends.
    final class End: Hashable, Comparable {
        unowned let relay: Relay
        let isProvider: Bool
        /// Nil while the channel opens, or while this end has yet to come back after a restart.
        private(set) var connection: Connection?
        var flow: Flow = Flow()
        /// From the offer of a lane until this end says that it has left it.
        var isOnLane: Bool = false

        fileprivate init(of relay: Relay, isProvider: Bool) {
            self.relay = relay
            self.isProvider = isProvider
        }

        var other: End { isProvider ? relay.consumer : relay.provider }

        func bind(to newConnection: Connection?) {
            connection?.relayEnds.remove(self)
            connection?.account.sendersAwaitingRoom.remove(other)
            if !isProvider { connection?.account.channels -= 1 }
            connection = newConnection
            connection?.relayEnds.insert(self)
            if !isProvider { connection?.account.channels += 1 }
        }

        static func == (left: End, right: End) -> Bool { left === right }

        /// The older channel comes first, so that none is always served last and a simulated run repeats.
        static func < (left: End, right: End) -> Bool {
            (left.relay.number, left.isProvider ? 1 : 0) < (right.relay.number, right.isProvider ? 1 : 0)
        }

        func hash(into hasher: inout Hasher) { hasher.combine(ObjectIdentifier(self)) }
    }

    /// A consumer's request for a channel, while no provider has been found for it.
    struct Opening {
        let request: OpenChannel
        /// The app whose launch it waits for.
        var awaitedApp: String?
        /// The delegates that could not be launched for it.
        var failedLaunches: [String: AppKineticsError] = [:]
    }

    enum State {
        case opening(Opening)
        /// After a restart, one end has claimed the channel, and this one has yet to come back.
        case awaiting(Endpoint)
        case open
        case closed
    }

    /// What policy last said, since most requests repeat the one before.
    struct Verdict {
        let route: [UInt8]
        let mark: UInt8
    }

    let id: ChannelID
    /// Counts up in the order in which the broker has learnt of channels.
    let number: Int
    let purpose: ChannelPurpose
    var state: State
    /// What the consumer asked for, which may be a URL scheme.
    var address: String?
    var verdict: Verdict?
    /// Requests and messages of items in a row that a lane could have carried.
    var plainMessages: Int = 0
    // Set by the initializer. They need the relay, so they cannot be constants.
    private(set) var consumer: End!
    private(set) var provider: End!

    init(id: ChannelID, number: Int, purpose: ChannelPurpose, state: State) {
        self.id = id
        self.number = number
        self.purpose = purpose
        self.state = state
        consumer = End(of: self, isProvider: false)
        provider = End(of: self, isProvider: true)
    }

    var opening: Opening? {
        if case .opening(let opening) = state { opening } else { nil }
    }

    var absentee: Endpoint? {
        if case .awaiting(let endpoint) = state { endpoint } else { nil }
    }

    func end(isProvider: Bool) -> End { isProvider ? provider : consumer }
}
