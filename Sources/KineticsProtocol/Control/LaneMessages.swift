import FoundationEssentials

/// Moves a channel off the relay. The last frame of this notice carries one end of a socket pair.
package struct LaneOpened: Notice {
    package static let name: String = "laneOpened"

    package var channel: ChannelID
    package var isProvider: Bool
    /// The lane may be used only while this broker's permit stands. See `LanePermit`.
    package var permit: RandomID
    /// What the provider must refuse this consumer. It is empty for the consumer.
    package var restrictions: [Restriction]

    package init(channel: ChannelID, isProvider: Bool, permit: RandomID, restrictions: [Restriction]) {
        self.channel = channel
        self.isProvider = isProvider
        self.permit = permit
        self.restrictions = restrictions
    }
}

/// An end has left its lane, or could not take it. It sends its unacknowledged frames through the relay next.
package struct LaneLeft: Notice {
    package static let name: String = "laneLeft"

    package var channel: ChannelID
    package var isProvider: Bool

    package init(channel: ChannelID, isProvider: Bool) {
        self.channel = channel
        self.isProvider = isProvider
    }
}

/// A provider has refused a request on a lane, which the broker did not see and has to audit.
package struct LaneRefused: Notice {
    package static let name: String = "laneRefused"

    package var channel: ChannelID
    /// As in the request's header.
    package var route: Data

    package init(channel: ChannelID, route: [UInt8]) {
        self.channel = channel
        self.route = Data(route)
    }
}
