import KineticsCrypto
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// What a consumer's channel and a provider's have in common: the handshake, writing a `ChannelEnd`'s frames to a
/// transport, moving between the relay and a lane, and acknowledging in time.
package class Channel: Flushable {
    private enum Phase {
        /// The broker has not named the peer yet.
        case unopened
        indirect case handshaking(Handshake)
        case established(ChannelEnd)
        case closed
    }

    private static let shortestAcknowledgementWait: Int64 = Limits.acknowledgement.nanoseconds / 4

    package final let id: ChannelID
    package final let purpose: ChannelPurpose
    /// Nil until the broker has opened the channel.
    package private(set) final var peer: Peer?
    final let isProvider: Bool
    final let context: ChannelContext
    final let serialNumber: Int

    private final var phase: Phase = .unopened
    /// Where frames go. It is nil from the loss of the broker until the next one has found the peer.
    private final var transport: (any Transport)?
    /// While there is one, it is the transport.
    private(set) final var lane: Lane?
    /// When it lost a lane for which no broker could stand in.
    private final var strandedAt: Instant?
    private final var isFlushPending: Bool = false
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    private final var acknowledgementAlarm: Alarm?
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    private(set) final var room: DescriptorRoom?

    init(id: ChannelID, purpose: ChannelPurpose, isProvider: Bool, context: ChannelContext) {
        self.id = id
        self.purpose = purpose
        self.isProvider = isProvider
        self.context = context
        serialNumber = context.nextSerialNumber()
    }

    /// Nil until the handshake is done, and after the close.
    package final var end: ChannelEnd? {
        guard case .established(let end) = phase else { return nil }
        return end
    }

    /// True for a few milliseconds after a frame has come. Work that the next call would undo is put off meanwhile.
    final var isBusy: Bool { acknowledgementAlarm?.isSet == true }
    final var isSuspended: Bool { transport == nil }
    final var isPeerStopped: Bool { peer.map { context.isStopped($0.endpoint) } ?? false }

    private final var isClosed: Bool {
        guard case .closed = phase else { return false }
        return true
    }

    // MARK: For subclasses to fill in

    /// What the consumer opened the channel to.
    var address: String? { nil }
    func established() {}
    /// Whether a message with this number would be of any use.
    func expects(_ message: UInt64) -> Bool { true }
    func handle(_ message: IncomingMessage, leases: [DescriptorLease]) throws {}
    func handle(_ event: ChannelEnd.Event) throws {}
    /// The peer has acknowledged or granted something, or the channel is no longer busy.
    func progressed() throws {}

    /// The channel is over. An override calls this first.
    func closed(because reason: AppKineticsError) {
        phase = .closed
        transport = nil
        lane.take()?.socket.close()
        acknowledgementAlarm.take()?.cancel()
        if let message = room?.message { releaseRoom(for: message) }
    }

    // MARK: Opening and closing

    final func opened(_ notice: ChannelOpened) {
        closingOnError {
            guard case .unopened = phase, let key = context.keys[notice.ownRole] else {
                throw AppKineticsError.violation("an improper open")
            }
            peer = notice.peer
            transport = context.relay?.transport
            let own = context.bundleID
            let other = notice.peer.endpoint.bundleID
            let prologue = ChannelEnd.prologue(
                for: id, consumer: isProvider ? other : own, provider: isProvider ? own : other)
            var handshake = try Handshake(
                initiating: !isProvider, prologue: prologue, local: key, remote: Array(notice.peer.publicKey))
            if !isProvider { sendHandshake(try handshake.write()) }
            phase = .handshaking(handshake)
        }
    }

    /// Closes from this side. The peer is told `reason` only with `isFault`, which says that the channel broke.
    final func close(because reason: AppKineticsError, isFault: Bool = false) {
        guard !isClosed else { return }
        // The broker delivers what it has been given even after this process has gone, and a full lane would not.
        if lane?.isOrphan == false { leaveLane() }
        // A cancellation or an acknowledgement that is still owed goes before the close.
        if end?.acknowledgement == .soon { try? end?.signal(.acknowledgement) }
        try? writeFrames()
        context.relay?.transport.notify(
            ChannelClosed(channel: id, isProvider: isProvider, error: isFault ? WireError(reason) : nil))
        closed(because: reason)
    }

    /// The broker's notice may have overtaken the last frames on a lane.
    final func closedByBroker(because reason: AppKineticsError) {
        lane?.socket.drain()
        if !isClosed { closed(because: reason) }
    }

    @inline(__always) package final func closingOnError(_ body: () throws -> Void) {
        do {
            try body()
        } catch {
            fail(with: error)
        }
    }

    final func fail(with error: any Error) {
        context.log("Closing the channel with \(peer?.endpoint.bundleID ?? "a peer"): \(error)")
        close(because: AppKineticsError(wrapping: error), isFault: true)
    }

    private final func sendHandshake(_ message: [UInt8]) {
        transport?.send(
            ChannelHeader(channel: id, kind: .handshake, isFromProvider: isProvider).frame(carrying: message))
    }

    private final func receiveHandshake(_ message: [UInt8]) throws {
        guard case .handshaking(var handshake) = phase else {
            throw AppKineticsError.violation("a handshake out of turn")
        }
        _ = try handshake.read(message)
        if isProvider { sendHandshake(try handshake.write()) }
        phase = .established(
            ChannelEnd(id: id, isProvider: isProvider, ciphers: try handshake.split(), spare: context.spareBuffer))
        established()
    }

    // MARK: Resumption

    /// The relay has gone. A lane goes on, and a channel that has no keys yet has nothing to resume.
    func interrupt() {
        if let lane {
            lane.isOrphan = true
            return
        }
        transport = nil
        if end == nil { closed(because: AppKineticsError(.brokerUnavailable, "The broker went away.")) }
    }

    final var resumption: Resumption? {
        guard end != nil, let peer else { return nil }
        return Resumption(channel: id, purpose: purpose, isProvider: isProvider, peer: peer.endpoint, address: address)
    }

    /// Whether the channel stays when the others give up on the broker. Its own wait began when it lost its lane.
    final var outlastsOutage: Bool {
        lane != nil || strandedAt.map { context.scheduler.now < $0 + Limits.resumption } == true
    }

    /// The next broker has answered. It does not have the lane, and so could not cut it.
    final func giveUpOrphanLane() {
        guard lane?.isOrphan == true else { return }
        lane?.socket.drain()
        leaveLane()
    }

    /// The broker asks for the frames from `sequence` on.
    final func resend(from sequence: UInt64) {
        guard let relay = context.relay else { return }
        if lane == nil {
            resume(on: relay.transport, from: sequence)
        } else {
            // Leaving sends all that is unacknowledged.
            leaveLane()
        }
    }

    /// Writes to `transport` from now on, beginning with the unacknowledged frames from `sequence` on.
    func resume(on transport: any Transport, from sequence: UInt64) {
        self.transport = transport
        strandedAt = nil
        end?.preferSmallPieces(lane?.socket.runsBesidePeer == true)
        room?.restartWait()
        for frame in end?.framesToResend(from: sequence) ?? [] { transport.send(frame) }
        scheduleFlush()
    }

    // MARK: Lanes

    /// `socket` is nil where it was lost on the way.
    final func enterLane(_ socket: (any LaneSocket)?, restrictions: [Restriction]) {
        guard let socket, let end, lane == nil, !end.needsRelay else {
            returnToRelay()
            return
        }
        let entered = Lane(socket, of: self, restrictions: restrictions)
        do {
            try socket.start(listener: entered)
            lane = entered
            resume(on: socket, from: 0)
        } catch {
            returnToRelay()
        }
    }

    /// A stream sends without being asked, so it cannot wait for a frame to show that a new broker has taken over.
    final func leaveLaneUnlessPermitted() {
        if lane?.socket.hasPermit() == false { leaveLane() }
    }

    final func leaveLane() {
        guard let left = lane.take() else { return }
        left.socket.close()
        if left.isOrphan {
            transport = nil
            strandedAt = context.scheduler.now
            context.relayWanted.report(())
        } else {
            returnToRelay()
        }
    }

    private final func returnToRelay() {
        guard let relay = context.relay else { return }
        lane.take()?.socket.close()
        relay.transport.notify(LaneLeft(channel: id, isProvider: isProvider))
        resume(on: relay.transport, from: 0)
    }

    // MARK: Frames

    final func receive(_ frame: Frame, header: ChannelHeader) {
        closingOnError {
            if header.kind == .handshake {
                try receiveHandshake(Array(frame.bytes[header.bodyOffset...]))
            } else {
                try receiveSealed(frame, header: header)
            }
        }
    }

    private final func receiveSealed(_ frame: Frame, header: ChannelHeader) throws {
        guard let end else { throw AppKineticsError.violation("a frame before the handshake") }
        if purpose == .topic { try checkIsFitForTopics(header.kind) }
        let wasOwing = end.acknowledgement != .none
        let event = try end.receive(frame, header: header)
        switch event {
        case .nothing: break
        case .message(let message): try handle(message, leases: releaseRoom(for: message.id))
        case .roomWanted(let message, let count):
            if expects(message) {
                room = DescriptorRoom(for: message, on: self)
                room?.claim(count)
            } else {
                // The provider must drop a reply that nobody waits for, as it holds up those behind it.
                try end.signal(.cancel, about: message)
            }
        case .cancelled(let message):
            releaseRoom(for: message)
            try handle(event)
        case .refused, .goodbye, .itemCredit, .progress: try handle(event)
        }
        guard !isClosed else { return }
        if !wasOwing, end.acknowledgement == .soon { armAcknowledgement() }
        try progressed()
        if end.wantsToSend { scheduleFlush() }
    }

    /// A publisher has not chosen its subscribers, so they may make it keep nothing. Events have no attachments.
    private final func checkIsFitForTopics(_ kind: ChannelHeader.Kind) throws {
        if kind == .wantDescriptors || (kind.isWindowed && !isProvider) {
            throw AppKineticsError.violation("attachments or a reply on a topic's channel")
        }
    }

    /// Frames are sealed as late as possible, so that they carry the latest acknowledgement.
    final func scheduleFlush() {
        guard !isFlushPending else { return }
        isFlushPending = true
        context.scheduler.deferFlush(self)
    }

    package func flush() {
        isFlushPending = false
        closingOnError(writeFrames)
    }

    private final func writeFrames() throws {
        guard let end else { return }
        while let transport, let frame = try end.nextFrame(now: context.scheduler.now) {
            if let lane, frame.needsRelay || lane.isBackedUp {
                // The frame is unacknowledged, so it goes through the relay with the others that are.
                leaveLane()
            } else {
                transport.send(frame)
            }
        }
    }

    private final func armAcknowledgement() {
        if acknowledgementAlarm == nil {
            acknowledgementAlarm = Alarm(on: context.scheduler) { [unowned self] in acknowledgeAlone() }
        }
        guard let alarm = acknowledgementAlarm else { return }
        // The alarm is put off before it rings, so that steady traffic is never interrupted, but not for every frame.
        let now = context.scheduler.now
        if !alarm.isSet || alarm.deadline < now.adding(nanoseconds: Self.shortestAcknowledgementWait) {
            alarm.set(at: now + Limits.acknowledgement)
        }
    }

    private final func acknowledgeAlone() {
        closingOnError {
            if end?.acknowledgement == .soon { try end?.signal(.acknowledgement) }
            scheduleFlush()
            try progressed()
        }
    }

    // MARK: Room for descriptors

    package final func isAwaitingRoom(for message: UInt64) -> Bool { room?.message == message }

    /// Gives up the room that was asked or granted for a message, and returns its leases.
    @discardableResult
    final func releaseRoom(for message: UInt64) -> [DescriptorLease] {
        guard isAwaitingRoom(for: message) else { return [] }
        return room.take()?.release() ?? []
    }
}
