import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Gives busy channels a socket pair of their own, and cuts it whenever the broker has to see their frames again.
///
/// An end that changes its path begins the new one with all its unacknowledged frames, so no path has a gap.
final class Lanes {
    private struct Grant {
        let sockets: any LaneSockets
        let consumer: Account
        let provider: Account
    }

    private let relays: Relays
    private let authority: any RoutingAuthority
    private let maker: any LaneMaker
    private let audit: LaneAudit
    private let tracker: CallTracker?
    private var grants: [ChannelID: Grant] = [:]

    init(relays: Relays, authority: any RoutingAuthority, maker: any LaneMaker, audit: LaneAudit, tracker: CallTracker?)
    {
        self.relays = relays
        self.authority = authority
        self.maker = maker
        self.audit = audit
        self.tracker = tracker
        relays.closings.subscribe(self) { $0.cut($1.relay.id) }
        tracker?.starts.subscribe(self) { lanes, _ in lanes.cutAll() }
    }

    /// The lanes go on, until the next broker revokes their permit.
    func stop() {
        if grants.isEmpty { maker.revokePermit() }
        grants = [:]
    }

    /// Nil unless the end's channel has a lane.
    func unreadBytes(of end: Relay.End) -> Int? {
        grants[end.relay.id]?.sockets.unreadBytes(byProvider: end.isProvider)
    }

    /// Counts a frame that the relay has passed on.
    func passed(_ header: ChannelHeader, isRefused: Bool, on relay: Relay) {
        if header.needsRelay || header.kind == .wantDescriptors || isRefused {
            relay.plainMessages = 0
        } else if header.isConsumersRequest || header.kind == .items {
            relay.plainMessages += 1
            guard relay.plainMessages >= maker.requestsBeforeLane else { return }
            relay.plainMessages = 0
            offerLane(to: relay)
        }
    }

    func left(_ notice: LaneLeft, from connection: Connection) {
        guard let end = relays[notice.channel]?.end(isProvider: notice.isProvider), end.connection === connection,
            end.isOnLane
        else { return }
        end.isOnLane = false
        end.flow.senderLeftLane()
        cut(notice.channel)
    }

    /// Nothing can be written to the lane once this has returned.
    func cut(_ channel: ChannelID) {
        guard let grant = grants.removeValue(forKey: channel) else { return }
        grant.sockets.cut()
        audit.laneEnded(for: channel)
        grant.consumer.lanesAsConsumer -= 1
        grant.provider.lanesAsProvider -= 1
    }

    /// A process may come to provide an audited service after it has been given lanes.
    func cutIfFollowed(_ provider: Connection) {
        guard provider.account.lanesAsProvider > 0, tracker?.follows(provider) == true else { return }
        for end in provider.relayEnds.sorted() where end.isProvider { cut(end.relay.id) }
    }

    func cutAll() {
        let oldestFirst = grants.keys.compactMap { relays[$0] }.sorted { $0.number < $1.number }
        for relay in oldestFirst { cut(relay.id) }
    }

    private func offerLane(to relay: Relay) {
        guard relay.purpose == .service, isReady(relay.consumer), isReady(relay.provider),
            let consumer = relay.consumer.connection, let provider = relay.provider.connection,
            let sender = consumer.bundleID, let receiver = provider.endpoint, tracker?.follows(provider) != true
        else { return }
        guard grants.count < Limits.lanes, consumer.account.lanesAsConsumer < Limits.lanesPerConsumer,
            provider.account.lanesAsProvider < Limits.lanesPerProvider
        else { return }
        let restrictions = authority.access.restrictions(on: sender, calling: receiver.bundleID)
        let names = restrictions.reduce(0) { $0 + 1 + ($1.methods?.count ?? 0) }
        guard names <= Limits.restrictionsPerLane, let lane = maker.makeLane() else { return }

        audit.laneOpened(for: relay.id, from: sender, to: receiver)
        grants[relay.id] = Grant(sockets: lane.sockets, consumer: consumer.account, provider: provider.account)
        consumer.account.lanesAsConsumer += 1
        provider.account.lanesAsProvider += 1
        relay.consumer.isOnLane = true
        relay.provider.isOnLane = true
        provider.send(
            LaneOpened(channel: relay.id, isProvider: true, permit: maker.permit, restrictions: restrictions),
            with: lane.providerEnd)
        consumer.send(
            LaneOpened(channel: relay.id, isProvider: false, permit: maker.permit, restrictions: []),
            with: lane.consumerEnd)
    }

    private func isReady(_ end: Relay.End) -> Bool {
        guard let connection = end.connection, connection.features?.contains(.lanes) == true else { return false }
        // Sockets must not pile up here for a process that has stopped reading.
        return !end.isOnLane && connection.transport.queuedDescriptors == 0
    }
}
