import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Puts the parts of routing together, and applies changes to the channels that they bear on.
///
/// Routing touches no socket, clock or disk of its own, so the simulation runs it as it is.
final class Router {
    let relays: Relays
    let laneAudit: LaneAudit
    let lanes: Lanes
    let forwarder: Forwarder
    let opener: Opener
    let resumer: Resumer
    private let directory: Directory
    private let clients: Clients

    init(
        authority: any RoutingAuthority, clients: Clients, launcher: Launcher, returning: ReturningProcesses,
        laneMaker: any LaneMaker, tracker: CallTracker?, on host: any ProcessWatching
    ) {
        self.clients = clients
        relays = Relays()
        directory = Directory(authority: authority, clients: clients, returning: returning)
        laneAudit = LaneAudit(authority: authority, audit: clients.audit)
        lanes = Lanes(relays: relays, authority: authority, maker: laneMaker, audit: laneAudit, tracker: tracker)
        forwarder = Forwarder(relays: relays, clients: clients, authority: authority, lanes: lanes, tracker: tracker)
        opener = Opener(relays: relays, directory: directory, launcher: launcher, clients: clients)
        resumer = Resumer(relays: relays, directory: directory, clients: clients, on: host)
        if let tracker {
            relays.closings.subscribe(tracker) { $0.closed($1.relay, because: $1.reason) }
        }
        clients.changes.subscribe(lanes) { lanes, change in
            if case .announced(let connection) = change { lanes.cutIfFollowed(connection) }
        }
        authority.changes.subscribe(self) { $0.apply($1) }
        clients.closings.subscribe(self) { router, connection in
            router.relays.closeAll(of: connection)
            router.forwarder.requestDroppedFrames(for: connection.account)
        }
    }

    func stop() {
        lanes.stop()
        relays.stop()
        resumer.stop()
    }

    private func apply(_ change: AuthorityChange) {
        switch change {
        case .app(let bundleID):
            let channels = clients.connections(of: bundleID).flatMap(\.relayEnds).sorted().map(\.relay.id)
            channels.forEach(lanes.cut)
            for id in channels { relays[id]?.verdict = nil }
            reconsider(channels)
            opener.retry(waitingFor: bundleID)
        case .policy:
            lanes.cutAll()
            for relay in relays.all { relay.verdict = nil }
            reconsider(relays.forUnlocking.union(opener.waiting))
        case .lock:
            lanes.cutAll()
        case .subscriber:
            reconsider(opener.waiting)
        case .delegation:
            reconsider(relays.forUnlocking.union(opener.waiting))
        }
    }

    private func reconsider(_ ids: some Sequence<ChannelID>) {
        for id in ids {
            guard let relay = relays[id] else { continue }
            do {
                try directory.checkMayGoOn(relay)
                opener.tryOpening(relay)
            } catch {
                relays.close(relay, because: AppKineticsError(wrapping: error))
            }
        }
    }
}
