import KineticsModel
import KineticsProtocol
import KineticsSystem

/// After a restart the broker knows no channels. Each end names its channel and its peer, and the broker joins two
/// ends that name each other. It grants nothing new by this: only they have the channel's keys.
final class Resumer {
    /// The channels that wait for one process.
    private struct Wait {
        let absence: Absence
        var channels: Set<ChannelID> = []
        /// An account is here once for each of its claims.
        var claimants: [Account] = []
    }

    /// Claims are the client's word, so each app gets only so many until the peers that they name come or are given up.
    private static let claimsPerApp: Int = 8 * Limits.channelsPerApp
    /// Each watch takes a descriptor. Beyond these, only the deadline ends a wait.
    private static let watchedAbsences: Int = 128

    private let relays: Relays
    private let directory: Directory
    private let clients: Clients
    private let host: any ProcessWatching
    private var waits: [Endpoint: Wait] = [:]

    init(relays: Relays, directory: Directory, clients: Clients, on host: any ProcessWatching) {
        self.relays = relays
        self.directory = directory
        self.clients = clients
        self.host = host
        relays.closings.subscribe(self) { resumer, closing in
            if let absentee = closing.relay.absentee { resumer.waits[absentee]?.channels.remove(closing.relay.id) }
        }
    }

    func stop() { waits = [:] }

    func resume(_ claims: [Resumption], for connection: Connection) throws {
        for claim in claims {
            guard max(claim.address?.utf8.count ?? 0, claim.peer.bundleID.utf8.count) <= Identifier.maximumLength else {
                throw AppKineticsError.violation("an overlong address")
            }
            if let relay = relays[claim.channel] {
                join(relay, claim, by: connection)
            } else {
                awaitPeer(of: claim, by: connection)
            }
        }
        // The client has named all that it has, so whoever still waits for it waits in vain.
        if let endpoint = connection.endpoint { giveUp(on: endpoint) }
    }

    private func join(_ relay: Relay, _ claim: Resumption, by connection: Connection) {
        let end = relay.end(isProvider: claim.isProvider)
        guard let absentee = relay.absentee, absentee == connection.endpoint, relay.purpose == claim.purpose,
            end.connection == nil, end.other.connection?.endpoint == claim.peer
        else {
            let reason = WireError(AppKineticsError.exited(claim.peer.bundleID))
            connection.send(ChannelClosed(channel: claim.channel, isProvider: claim.isProvider, error: reason))
            return
        }
        relay.state = .open
        if !claim.isProvider { relay.address = claim.address }
        guard relays.bind(end, to: connection) else { return }
        do {
            try directory.checkMayGoOn(relay)
            for end in [end, end.other] {
                end.connection?.send(Resend(channel: relay.id, isProvider: end.isProvider, sequence: 0))
            }
        } catch {
            relays.close(relay, because: AppKineticsError(wrapping: error))
        }
    }

    private func awaitPeer(of claim: Resumption, by connection: Connection) {
        let peer = claim.peer
        guard
            let relay = relays.add(
                claim.channel, purpose: claim.purpose, state: .awaiting(peer), for: connection,
                isProvider: claim.isProvider)
        else { return }
        if !claim.isProvider { relay.address = claim.address }
        let hasComeWithoutIt = clients.connections(from: peer.process).contains {
            $0.endpoint == peer && $0 !== connection
        }
        guard !hasComeWithoutIt, connection.account.resumptions < Self.claimsPerApp, beginWait(for: peer) else {
            relays.close(relay, because: .exited(peer.bundleID))
            return
        }
        connection.account.resumptions += 1
        waits[peer]?.claimants.append(connection.account)
        waits[peer]?.channels.insert(relay.id)
    }

    /// False where the process is gone.
    private func beginWait(for peer: Endpoint) -> Bool {
        guard waits[peer] == nil else { return true }
        let absence = Absence(of: peer.process, watchingExit: waits.count < Self.watchedAbsences, on: host) {
            [unowned self] in
            giveUp(on: peer)
        }
        waits[peer] = absence.map { Wait(absence: $0) }
        return absence != nil
    }

    private func giveUp(on peer: Endpoint) {
        guard let wait = waits.removeValue(forKey: peer) else { return }
        for account in wait.claimants { account.resumptions -= 1 }
        let waiting = wait.channels.compactMap { relays[$0] }.filter { $0.absentee == peer }
        for relay in waiting.sorted(by: { $0.number < $1.number }) {
            relays.close(relay, because: .exited(peer.bundleID))
        }
    }
}
