import KineticsModel
import KineticsProtocol

/// One end of a channel's lane. The broker sees nothing of what passes here, so this makes the checks that it would.
final class Lane: LaneListener {
    let socket: any LaneSocket
    /// Set once the broker that made the lane has gone.
    var isOrphan: Bool = false
    private let channel: Channel
    private let restrictions: [Restriction]
    /// The last request's route and what policy says of it, since most requests repeat the one before.
    private var lastRoute: [UInt8] = []
    private var lastMark: UInt8 = 0
    private var reports: Int = 0

    init(_ socket: any LaneSocket, of channel: Channel, restrictions: [Restriction]) {
        self.socket = socket
        self.channel = channel
        self.restrictions = restrictions
    }

    /// A peer that acknowledges frames without reading them would fill this process. The broker has limits for that.
    var isBackedUp: Bool { socket.queuedBytes > 4 * Limits.windowBytes }

    func received(_ frame: Frame) throws {
        guard frame.kind == .channel else { throw AppKineticsError.violation("a control frame on a lane") }
        let header = try ChannelHeader(frame)
        guard header.channel == channel.id, header.isFromProvider != channel.isProvider else {
            throw AppKineticsError.violation("a frame on another channel's lane")
        }
        guard !header.needsRelay else {
            throw AppKineticsError.violation("descriptors or a request for the foreground on a lane")
        }
        // The mark is the broker's word, so the one that the peer has written counts for nothing.
        var frame = frame
        frame.mark = header.kind.isRequest && !restrictions.isEmpty ? mark(for: header.route(in: frame)) : 0
        channel.receive(frame, header: header)
        if reports >= Limits.refusalsPerLane, !isOrphan { channel.leaveLane() }
    }

    func laneEnded(error: AppKineticsError?) {
        if let error {
            channel.fail(with: error)
        } else {
            channel.leaveLane()
        }
    }

    private func mark(for route: UnsafeRawBufferPointer) -> UInt8 {
        if lastRoute.matches(route) { return lastMark }
        lastRoute = Array(route)
        // A route that cannot be read is refused for that reason when its handler is looked up.
        lastMark = (try? restrictions.mark(for: Route(bytes: lastRoute))) ?? 0
        if lastMark != 0, !isOrphan {
            reports += 1
            channel.context.relay?.transport.notify(LaneRefused(channel: channel.id, route: lastRoute))
        }
        return lastMark
    }
}
