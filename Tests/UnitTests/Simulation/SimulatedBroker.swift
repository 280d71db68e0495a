import KineticsChannel
import KineticsProtocol

@testable import KineticsBroker

/// One life of a broker. The real `Flow` and `Launch` decide, and this does what they say.
final class SimulatedBroker {
    private struct End {
        var link: SimulatedLink?
        var flow: Flow = Flow()
        var isStarved: Bool = false
    }

    private unowned let world: Simulation
    private let packetsPerReader: Int
    private var links: [SimulatedLink] = []
    private var provider: SimulatedLink?
    /// The consumer's end, then the provider's.
    private var relays: [ChannelID: [End]] = [:]
    /// Oldest first, since a dictionary's order would differ between runs of one seed.
    private var channels: [ChannelID] = []
    private var launch: Launch = Launch()

    init(in world: Simulation) { (self.world, packetsPerReader) = (world, world.time.pick(2...24)) }

    func accept(_ link: SimulatedLink) {
        links.append(link)
        link.up.receiver = { [weak self] in try self?.handle($0, from: link) }
    }

    func die() {
        for link in links { link.sever() }
    }

    /// Asks for dropped frames again, once their reader has caught up.
    func feedStarved() {
        for id in channels {
            for side in 0...1 where relays[id]?[side].isStarved == true {
                guard let ends = relays[id], ends[1 - side].link?.down.packetsOnTheirWay == 0,
                    let sequence = ends[side].flow.droppedFrom
                else { continue }
                relays[id]?[side].isStarved = false
                ends[side].link?.down.send(.resend(id, from: sequence))
            }
        }
    }

    private func handle(_ packet: SimulatedLink.Packet, from link: SimulatedLink) throws {
        switch packet {
        case .attach(let claims):
            for id in claims { resume(id, for: link) }
            guard link.isProviders else { return }
            provider = link
            launch.succeeded()
            for id in launch.waiting { try connect(id) }
        case .open(let id):
            add(id, with: link)
            try connect(id)
        case .accepted(let id, _): relays[id]?[0].link?.down.send(packet)
        case .frame(let frame): try relay(frame, from: link)
        case .end:
            if provider === link { provider = nil }
            for id in channels where relays[id]?.contains(where: { $0.link === link }) == true { close(id) }
        case .opened, .resend, .closed: throw Simulation.Breach("An app sent a notice of the broker's.")
        }
    }

    private func relay(_ frame: SealedFrame, from sender: SimulatedLink) throws {
        let header = try frame.header
        let side = header.isFromProvider ? 1 : 0
        guard var ends = relays[header.channel], ends[side].link === sender, let reader = ends[1 - side].link?.down
        else { return }
        defer { relays[header.channel] = ends }
        switch ends[side].flow.offered(header.sequence, readerHasRoom: reader.packetsOnTheirWay < packetsPerReader) {
        case .ignore: world.note("a repeated frame was ignored")
        case .starve:
            ends[side].isStarved = true
            world.note("a frame was dropped for lack of room")
        case .pass:
            ends[1 - side].flow.wasAcknowledged(upTo: header.acknowledged)
            reader.send(.frame(frame))
            guard header.kind.isWindowed else { return }
            let isWithinCredit = ends[side].flow.queued(
                header.sequence, size: frame.bytes.count, endingAt: reader.bytesSent, written: reader.bytesTaken)
            guard isWithinCredit else { throw Simulation.Breach("An honest sender was taken for a greedy one.") }
        }
    }

    private func add(_ id: ChannelID, with link: SimulatedLink) {
        relays[id] = link.isProviders ? [End(), End(link: link)] : [End(link: link), End()]
        channels.append(id)
    }

    private func connect(_ id: ChannelID) throws {
        guard let provider else { return perform(launch.requested(by: id, mayStart: true)) }
        launch.withdraw(id)
        relays[id]?[1].link = provider
        var handshake = try HandshakePair()
        let ciphers = try handshake.finish()
        provider.down.send(.opened(id, ciphers.responder, consumers: ciphers.initiator))
    }

    private func perform(_ action: Launch.Action) {
        switch action {
        case .wait: break
        case .fail(let waiters): waiters.forEach(close)
        case .spawn(let attempt):
            // The news of an exit may come after a newer attempt has begun.
            world.startProvider { [weak self] in
                guard let self else { return }
                let isStale = launch.current != attempt
                let action = launch.failed(attempt)
                if isStale, launch.current != nil { world.note("an old exit came during a new launch") }
                guard !isStale || action == .wait else { throw Simulation.Breach("An old exit failed a new launch.") }
                perform(action)
            }
        }
    }

    private func resume(_ id: ChannelID, for link: SimulatedLink) {
        let side = link.isProviders ? 1 : 0
        guard let ends = relays[id] else {
            add(id, with: link)
            return world.time.after(15_000_000...15_000_000) { [weak self] in
                if self?.relays[id]?[1 - side].link == nil { self?.close(id) }
            }
        }
        guard ends[side].link == nil else { return link.down.send(.closed(id)) }
        relays[id]?[side].link = link
        for end in relays[id] ?? [] { end.link?.down.send(.resend(id, from: 0)) }
        world.note("a channel was resumed")
    }

    private func close(_ id: ChannelID) {
        launch.withdraw(id)
        channels.removeAll { $0 == id }
        for end in relays.removeValue(forKey: id) ?? [] { end.link?.down.send(.closed(id)) }
    }
}
