import KineticsModel
import KineticsProtocol
import KineticsSystem

/// After a restart the broker knows no channels. Each end names its channel and its peer, and the broker joins two
/// ends that name each other. It grants nothing new by this: only they have the channel's keys.
extension Router {
    /// Claims are the client's word, so each app gets only so many until the peers that they name come or are given up.
    private static let resumptionsPerApp: Int = 8 * Limits.channelsPerApp
    /// Each watch takes a descriptor. Beyond these, only the deadline ends a wait.
    private static let watchedAbsences: Int = 128

    func resume(_ claims: [Resumption], for connection: Connection) throws {
        for claim in claims {
            guard max(claim.address?.utf8.count ?? 0, claim.peer.bundleID.utf8.count) <= Identifier.maximumLength else {
                throw AppKineticsError.violation("an overlong address")
            }
            if let relay = relays[claim.channel] {
                join(relay, claim, connection)
            } else if let relay = makeRelay(
                claim.channel, purpose: claim.purpose, for: connection, isProvider: claim.isProvider)
            {
                relay.address = claim.isProvider ? nil : claim.address
                awaitPeer(of: relay, claim.peer, for: connection)
            }
        }
        // The client has named all that it has, so whoever still waits for it waits in vain.
        if let endpoint = connection.endpoint { giveUp(on: endpoint) }
    }

    private func join(_ relay: Relay, _ claim: Resumption, _ connection: Connection) {
        let end = relay.end(isProvider: claim.isProvider)
        guard relay.absentee != nil, relay.absentee == connection.endpoint, relay.purpose == claim.purpose,
            end.connection == nil, let peer = end.other.connection, peer.endpoint == claim.peer
        else {
            let reason = WireError(Self.exited(claim.peer.bundleID))
            return connection.send(ChannelClosed(channel: claim.channel, isProvider: claim.isProvider, error: reason))
        }
        relay.absentee = nil
        if !claim.isProvider { relay.address = claim.address }
        end.bind(to: connection)
        guard claim.isProvider || keepsWithinLimit(relay, of: connection) else { return }
        do {
            let (consumer, provider) = claim.isProvider ? (peer, connection) : (connection, peer)
            try Directory(broker: broker).checkStanding(of: relay, consumer: consumer, provider: provider)
            for end in [end, end.other] {
                end.connection?.send(Resend(channel: relay.id, isProvider: end.isProvider, sequence: 0))
            }
        } catch {
            close(relay, because: AppKineticsError(wrapping: error))
        }
    }

    private func awaitPeer(of relay: Relay, _ peer: Endpoint, for connection: Connection) {
        let hasComeWithout = broker.clients.connections(of: peer.bundleID).contains {
            $0.endpoint == peer && $0 !== connection
        }
        guard !hasComeWithout, connection.account.resumptions < Self.resumptionsPerApp,
            let absence = absences[peer] ?? beginAbsence(of: peer)
        else {
            return close(relay, because: Self.exited(peer.bundleID))
        }
        relay.absentee = peer
        connection.account.resumptions += 1
        absence.claimants.append(connection.account)
        absence.channels.insert(relay.id)
    }

    private func beginAbsence(of peer: Endpoint) -> Absence? {
        absences[peer] = Absence(of: peer.process, watchingExit: absences.count < Self.watchedAbsences, on: broker.loop)
        { [unowned self] in giveUp(on: peer) }
        return absences[peer]
    }

    private func giveUp(on peer: Endpoint) {
        for id in absences.removeValue(forKey: peer)?.channels ?? [] {
            if let relay = relays[id], relay.absentee == peer { close(relay, because: Self.exited(peer.bundleID)) }
        }
    }
}

/// The wait for a process that was connected to the last broker. It ends when the process does, or takes too long.
final class Absence {
    var channels: Set<ChannelID> = []
    var claimants: [Account] = []
    private let exitWatch: Watch?
    private let deadline: Alarm

    /// Nil where the process is gone already.
    init?(of process: ProcessID, watchingExit: Bool = true, on loop: EventLoop, giveUp: @escaping () -> Void) {
        exitWatch = watchingExit ? try? process.watchExit(on: loop, handler: giveUp) : nil
        guard process.isRunning else { return nil }
        deadline = Alarm(on: loop, action: giveUp)
        deadline.set(after: Limits.resumption)
    }

    deinit {
        deadline.cancel()
        for account in claimants { account.resumptions -= 1 }
    }
}
