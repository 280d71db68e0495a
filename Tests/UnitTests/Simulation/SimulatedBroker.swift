import Foundation
import KineticsModel
import KineticsProtocol
import KineticsSystem

@testable import KineticsBroker

/// One life of a broker, which speaks the wire protocol from `Attach` on. The real `Flow` and `Launch` decide, and
/// this does what they say.
final class SimulatedBroker {
    /// What the hello and the handshake of a connection would have proved.
    struct Identity {
        let bundleID: String
        let process: ProcessID
        let publicKey: Data
    }

    private final class Client {
        let link: SimulatedLink
        let identity: Identity
        var assembler: ControlAssembler = ControlAssembler()
        /// Set by `Attach`.
        var peer: Peer?
        var isServing: Bool = false

        init(link: SimulatedLink, identity: Identity) {
            self.link = link
            self.identity = identity
        }
    }

    private final class End {
        let isProvider: Bool
        var client: Client?
        var flow: Flow = Flow()
        var isStarved: Bool = false

        init(isProvider: Bool) { self.isProvider = isProvider }
    }

    private struct Relay {
        let id: ChannelID
        let consumer: End = End(isProvider: false)
        let provider: End = End(isProvider: true)

        var ends: [End] { [consumer, provider] }

        func end(isProvider: Bool) -> End { isProvider ? provider : consumer }
    }

    private static let exited: AppKineticsError = AppKineticsError(.providerExited, "The peer exited.")

    private unowned let world: Simulation
    private let framesPerReader: Int
    private var clients: [Client] = []
    /// Oldest first, since a dictionary's order would differ between runs of one seed.
    private var relays: [Relay] = []
    private var launch: Launch = Launch()

    init(in world: Simulation) {
        self.world = world
        framesPerReader = world.time.pick(2...24)
    }

    func accept(_ link: SimulatedLink, from identity: Identity) {
        let client = Client(link: link, identity: identity)
        clients.append(client)
        link.up.reader = SimulatedLink.Direction.Reader(
            receive: { [weak self] in try self?.receive($0, from: client) },
            ended: { [weak self] in self?.departed(client) })
        link.down.onProgress = { [weak self] in self?.requestDroppedFrames() }
    }

    func die() {
        for client in clients { client.link.sever() }
    }

    private func relay(_ id: ChannelID) -> Relay? { relays.first { $0.id == id } }

    private func receive(_ frame: Frame, from client: Client) throws {
        if frame.kind == .channel {
            try pass(frame, from: client)
            return
        }
        guard let message = try client.assembler.add(frame, limit: Limits.appRequestBytes) else { return }
        switch message.op {
        case Attach.name:
            try attach(client, message.content())
            let answer = try Value(encoding: Attached(features: nil))
            try client.link.down.send(ControlMessage(answering: message.id ?? 0, with: .success(answer)))
        case Announce.name: adopt(try message.content(Announce.self).presence, of: client)
        case OpenChannel.name:
            let relay = Relay(id: try message.content(OpenChannel.self).channel)
            relay.consumer.client = client
            relays.append(relay)
            connect(relay.id)
        case ChannelClosed.name:
            let notice: ChannelClosed = try message.content()
            if relay(notice.channel)?.end(isProvider: notice.isProvider).client === client { close(notice.channel) }
        default: throw Simulation.Breach("An app sent \(message.op ?? "an answer").")
        }
    }

    private func attach(_ client: Client, _ request: Attach) {
        let identity = client.identity
        let endpoint = Endpoint(bundleID: identity.bundleID, process: identity.process, instance: request.instance)
        client.peer = Peer(endpoint: endpoint, publicKey: identity.publicKey, role: .channel)
        for claim in request.resume { resume(claim, for: client) }
        adopt(request.presence, of: client)
    }

    private func adopt(_ presence: Presence, of client: Client) {
        client.isServing = !presence.services.isEmpty
        guard client.isServing else { return }
        launch.succeeded()
        launch.waiting.forEach(connect)
    }

    private func departed(_ client: Client) {
        clients.removeAll { $0 === client }
        for relay in relays where relay.ends.contains(where: { $0.client === client }) { close(relay.id) }
    }

    // MARK: Relaying

    private func pass(_ frame: Frame, from sender: Client) throws {
        let header = try ChannelHeader(frame)
        guard let relay = relay(header.channel) else { return }
        let source = relay.end(isProvider: header.isFromProvider)
        let target = relay.end(isProvider: !header.isFromProvider)
        guard source.client === sender, let reader = target.client?.link.down else { return }
        let hasRoom = header.kind == .handshake || reader.framesOnTheirWay < framesPerReader
        switch source.flow.offered(header.sequence, readerHasRoom: hasRoom) {
        case .ignore: world.note("a repeated frame was ignored")
        case .starve:
            source.isStarved = true
            world.note("a frame was dropped for lack of room")
        case .pass:
            target.flow.wasAcknowledged(upTo: header.acknowledged)
            reader.send(frame.bytes, descriptors: frame.descriptors, mark: 0)
            guard header.kind.isWindowed else { return }
            let isWithinCredit = source.flow.queued(
                header.sequence, size: frame.bytes.count, endingAt: reader.bytesSent, written: reader.bytesTaken)
            guard isWithinCredit else { throw Simulation.Breach("An honest sender was taken for a greedy one.") }
        }
    }

    /// Asks for dropped frames again, once their reader has caught up.
    private func requestDroppedFrames() {
        for relay in relays {
            for end in relay.ends where end.isStarved {
                let reader = relay.end(isProvider: !end.isProvider).client?.link.down
                guard reader?.framesOnTheirWay == 0, let sequence = end.flow.droppedFrom else { continue }
                end.isStarved = false
                end.client?.link.down.notify(Resend(channel: relay.id, isProvider: end.isProvider, sequence: sequence))
            }
        }
    }

    // MARK: Opening and closing

    private func connect(_ id: ChannelID) {
        guard let provider = clients.last(where: \.isServing) else {
            perform(launch.requested(by: id, mayStart: true))
            return
        }
        launch.withdraw(id)
        guard let relay = relay(id) else { return }
        relay.provider.client = provider
        for end in relay.ends.reversed() {
            guard let peer = relay.end(isProvider: !end.isProvider).client?.peer else { continue }
            end.client?.link.down.notify(
                ChannelOpened(channel: id, purpose: .service, isProvider: end.isProvider, ownRole: .channel, peer: peer)
            )
        }
    }

    private func perform(_ action: Launch.Action) {
        switch action {
        case .wait: break
        case .fail(let waiters):
            for id in waiters { close(id, because: AppKineticsError(.launchFailed, "The provider did not start.")) }
        case .spawn(let attempt):
            // The news of an exit may come after a newer attempt has begun.
            world.startProvider { [weak self] in try self?.exited(attempt) }
        }
    }

    private func exited(_ attempt: Launch.Attempt) throws {
        let isStale = launch.current != attempt
        let action = launch.failed(attempt)
        if isStale, launch.current != nil { world.note("an old exit came during a new launch") }
        guard !isStale || action == .wait else { throw Simulation.Breach("An old exit failed a new launch.") }
        perform(action)
    }

    private func resume(_ claim: Resumption, for client: Client) {
        guard let relay = relay(claim.channel) else {
            let relay = Relay(id: claim.channel)
            relay.end(isProvider: claim.isProvider).client = client
            relays.append(relay)
            world.time.at(world.time.now + Limits.resumption) { [weak self] in
                if self?.relay(relay.id)?.ends.contains(where: { $0.client == nil }) == true { self?.close(relay.id) }
            }
            return
        }
        let claimed = relay.end(isProvider: claim.isProvider)
        guard claimed.client == nil else {
            client.link.down.notify(
                ChannelClosed(channel: relay.id, isProvider: claim.isProvider, error: WireError(Self.exited)))
            return
        }
        claimed.client = client
        for end in relay.ends {
            end.client?.link.down.notify(Resend(channel: relay.id, isProvider: end.isProvider, sequence: 0))
        }
        world.note("a channel was resumed")
    }

    private func close(_ id: ChannelID, because reason: AppKineticsError = SimulatedBroker.exited) {
        launch.withdraw(id)
        for end in relay(id)?.ends ?? [] {
            end.client?.link.down.notify(
                ChannelClosed(channel: id, isProvider: end.isProvider, error: WireError(reason)))
        }
        relays.removeAll { $0.id == id }
    }
}
