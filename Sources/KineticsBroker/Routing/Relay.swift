import KineticsModel
import KineticsProtocol

/// The broker's view of a channel: two ends, between which it passes sealed frames.
final class Relay {
    /// One end, and the flow of frames that it sends.
    final class End: Hashable {
        unowned let relay: Relay
        let isProvider: Bool
        /// Nil while the channel opens, or while this end has yet to come back after a restart.
        private(set) var connection: Connection?
        var flow: Flow = Flow()

        fileprivate init(of relay: Relay, isProvider: Bool) { (self.relay, self.isProvider) = (relay, isProvider) }

        var other: End { isProvider ? relay.consumer : relay.provider }

        func bind(to newConnection: Connection?) {
            connection?.relayEnds.remove(self)
            connection?.account.starved.remove(other)
            if !isProvider { connection?.account.channels -= 1 }
            connection = newConnection
            connection?.relayEnds.insert(self)
            if !isProvider { connection?.account.channels += 1 }
        }

        static func == (left: End, right: End) -> Bool { left === right }
        func hash(into hasher: inout Hasher) { hasher.combine(ObjectIdentifier(self)) }
    }

    let id: ChannelID
    let purpose: ChannelPurpose
    // Set by the initializer. They need the relay, so they cannot be constants.
    private(set) var consumer: End!
    private(set) var provider: End!
    /// What the consumer asked for, which may be a URL scheme.
    var address: String?
    /// What policy last said, since most requests repeat the one before.
    var verdict: (route: [UInt8], mark: UInt8)?
    /// Set until a provider is found.
    var request: OpenChannel?
    /// The app whose launch it waits for.
    var awaitedApp: String?
    /// The delegates that could not be launched for it.
    var failedLaunches: [String: AppKineticsError] = [:]
    /// The end that has yet to come back after a restart.
    var absentee: Endpoint?

    init(id: ChannelID, purpose: ChannelPurpose) {
        (self.id, self.purpose) = (id, purpose)
        (consumer, provider) = (End(of: self, isProvider: false), End(of: self, isProvider: true))
    }

    func end(isProvider: Bool) -> End { isProvider ? provider : consumer }
}
