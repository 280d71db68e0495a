import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Passes sealed frames from one end of a channel to the other. A call without a lane goes through here twice.
final class Forwarder {
    private let relays: Relays
    private let clients: Clients
    private let authority: any RoutingAuthority
    private let lanes: Lanes
    private let tracker: CallTracker?

    init(relays: Relays, clients: Clients, authority: any RoutingAuthority, lanes: Lanes, tracker: CallTracker?) {
        self.relays = relays
        self.clients = clients
        self.authority = authority
        self.lanes = lanes
        self.tracker = tracker
    }

    /// A throw ends the sender's connection.
    func forward(_ frame: Frame, from sender: Connection) throws {
        let header = try ChannelHeader(frame)
        guard let relay = relays[header.channel] else {
            // Frames may cross a close.
            guard sender.endpoint != nil else { throw AppKineticsError.violation("a channel frame before attaching") }
            return
        }
        let source = relay.end(isProvider: header.isFromProvider)
        let target = relay.end(isProvider: !header.isFromProvider)
        guard source.connection === sender, let receiver = target.connection else { return }
        // The receiver would hang up on it, and lose all its other channels.
        if header.kind.needsStreams, receiver.features?.contains(.streams) != true {
            throw AppKineticsError.violation("a frame of a feature that its receiver has not offered")
        }
        let account = receiver.account
        let hasRoom = account.usage.hasRoom(forDescriptors: frame.descriptors.count, within: clients.total)
        if header.kind == .handshake {
            // A handshake has no number and is not kept by its sender, so it cannot be asked for again.
            guard hasRoom else {
                relays.close(relay, because: .notReading(receiver))
                return
            }
        } else {
            // Once any sender waits for room, all do, or the fastest would take each bit as it came free.
            switch source.flow.offered(header.sequence, readerHasRoom: hasRoom && account.sendersAwaitingRoom.isEmpty) {
            case .pass:
                target.flow.wasAcknowledged(upTo: header.acknowledged)
            case .ignore:
                return
            case .drop:
                account.sendersAwaitingRoom.insert(source)
                return
            }
        }
        var mark = header.isConsumersRequest ? try mark(for: header.route(in: frame), on: relay) : 0
        if header.wantsForeground, mark == 0,
            let code = authority.admitForeground(of: receiver, on: relay.purpose, for: sender)
        {
            mark = UInt8(code.rawValue)
        }
        if let tracker, tracker.isActive { tracker.observe(frame, header: header, isRefused: mark != 0, on: relay) }
        let transport = receiver.transport
        transport.send(frame.bytes, descriptors: frame.descriptors, mark: mark)
        // The flush at the end of this turn usually takes it all, and settles the account in any case.
        let isBlocked = transport.isBlocked
        if isBlocked || transport.queuedBytes > Frame.maximumSize || !frame.descriptors.isEmpty {
            receiver.chargeOutput()
        }
        lanes.passed(header, isRefused: mark != 0, on: relay)
        guard isBlocked, header.kind.isWindowed else { return }
        let written = transport.writtenBytes
        let isWithinCredit = source.flow.queued(
            header.sequence, size: frame.bytes.count, endingAt: written + transport.queuedBytes, written: written)
        guard isWithinCredit else {
            throw AppKineticsError(
                .limitExceeded, "\(sender.bundleID ?? "A client") sent more on a channel than its credit allows.")
        }
    }

    /// Asks for dropped frames again, once the app has read most of what was queued.
    func requestDroppedFrames(for account: Account) {
        guard account.usage.outputBytes <= Limits.windowBytes,
            account.usage.queuedDescriptors <= Limits.descriptorsPerFrame,
            account.usage.hasRoom(forDescriptors: Limits.descriptorsPerFrame, within: clients.total)
        else { return }
        let senders = account.sendersAwaitingRoom.sorted()
        account.sendersAwaitingRoom = []
        for source in senders {
            guard let sequence = source.flow.droppedFrom else { continue }
            source.connection?.send(Resend(channel: source.relay.id, isProvider: source.isProvider, sequence: sequence))
        }
    }

    /// A refused request is forwarded all the same, marked, so that the channel's sequence has no gap.
    private func mark(for bytes: UnsafeRawBufferPointer, on relay: Relay) throws -> UInt8 {
        if let verdict = relay.verdict, verdict.route.matches(bytes) { return verdict.mark }
        let access = authority.access
        var mark: UInt8 = 0
        if !relay.purpose.isUnlockTraffic, let consumer = relay.consumer.connection?.bundleID,
            let provider = relay.provider.connection?.bundleID,
            access.restricts(consumer) || access.restricts(provider),
            let refusal = try access.refusal(of: Route(bytes: bytes), on: relay.purpose, from: consumer, to: provider)
        {
            mark = refusal.mark
            if !refusal.needsConsent { clients.audit.record(.refused, app: consumer, refusal.message) }
        }
        relay.verdict = Relay.Verdict(route: Array(bytes), mark: mark)
        return mark
    }
}
