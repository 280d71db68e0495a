import KineticsChannel
import KineticsCrypto
import KineticsProtocol
import KineticsSystem

/// What the two ends of a channel have in common: it joins a `ChannelEnd` to the session's link and clock.
/// Use it under the loop's lock.
class Channel: Flushable {
    private static let shortestAcknowledgementWait: Duration = Limits.acknowledgement / 4

    let id: ChannelID
    let purpose: ChannelPurpose
    let isProvider: Bool
    final let session: Session
    private(set) final var peer: Peer?
    /// Nil until the handshake is done, and after the close.
    final var end: ChannelEnd?

    private final var isClosed: Bool = false
    /// Set for a few milliseconds after a frame has come. What the next call would only undo is put off meanwhile.
    private(set) final var isBusy: Bool = false
    private final var handshake: Handshake?
    /// Set from the loss of the broker until the next one has found the peer.
    private final var isSuspended: Bool = false
    private final var isFlushPending: Bool = false
    private final var acknowledgementAlarm: Alarm?
    /// The message that the peer has asked room for, and the room once it is granted.
    private final var room: (message: UInt64, leases: [DescriptorLease])?

    init(id: ChannelID, purpose: ChannelPurpose, isProvider: Bool, session: Session) {
        (self.id, self.purpose, self.isProvider, self.session) = (id, purpose, isProvider, session)
    }

    // MARK: For subclasses to fill in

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
        (isClosed, isBusy, end, handshake, room) = (true, false, nil, nil, nil)
        acknowledgementAlarm.take()?.cancel()
        session.descriptorBudget.withdrawClaim(of: self)
    }

    // MARK: Opening and closing

    final func opened(_ notice: ChannelOpened) {
        closingOnError {
            guard peer == nil, let key = session.keys[notice.ownRole] else {
                throw AppKineticsError.violation("an improper open")
            }
            peer = notice.peer
            let (own, other) = (session.bundleID, notice.peer.endpoint.bundleID)
            let prologue = ChannelEnd.prologue(
                for: id, consumer: isProvider ? other : own, provider: isProvider ? own : other)
            handshake = try Handshake(
                initiating: !isProvider, prologue: prologue, local: key, remote: Array(notice.peer.publicKey))
            if !isProvider { try writeHandshake() }
        }
    }

    /// Closes from this side. The peer is told `reason` only where the channel itself is at fault.
    final func close(because reason: AppKineticsError, isFault: Bool = false) {
        guard !isClosed else { return }
        // Last words, such as a cancellation or an acknowledgement, go first.
        if end?.acknowledgement == .soon { try? end?.signal(.acknowledgement) }
        try? writeFrames()
        session.link?.notify(
            ChannelClosed(channel: id, isProvider: isProvider, error: isFault ? WireError(reason) : nil))
        closed(because: reason)
    }

    @inline(__always) final func closingOnError(_ body: () throws -> Void) {
        do {
            try body()
        } catch {
            Log.note("Closing the channel with \(peer?.endpoint.bundleID ?? "a peer"): \(error)")
            close(because: AppKineticsError(wrapping: error), isFault: true)
        }
    }

    // MARK: Resumption

    /// The broker has gone. A channel that has no keys yet has nothing to resume.
    func interrupt() {
        isSuspended = true
        if end == nil { closed(because: AppKineticsError(.brokerUnavailable, "The broker went away.")) }
    }

    final var resumption: Resumption? {
        guard end != nil, let peer else { return nil }
        return Resumption(channel: id, purpose: purpose, isProvider: isProvider, peer: peer.endpoint, address: address)
    }

    final func resend(from sequence: UInt64) {
        isSuspended = false
        for frame in end?.framesToResend(from: sequence) ?? [] {
            session.link?.stream.send(frame.bytes, descriptors: frame.descriptors)
        }
        scheduleFlush()
    }

    // MARK: Frames

    final func receive(_ frame: Frame, header: ChannelHeader) {
        closingOnError {
            guard header.kind != .handshake else { return try readHandshake(Array(frame.bytes[header.bodyOffset...])) }
            guard let end else { throw AppKineticsError.violation("a frame before the handshake") }
            let wasOwing = end.acknowledgement != .none
            let event = try end.receive(frame, header: header)
            switch event {
            case .nothing: break
            case .message(let message): try handle(message, leases: releaseRoom(for: message.id))
            case .roomWanted(let message, let count):
                expects(message) ? claimRoom(count, for: message) : try decline(message)
            case .cancelled(let message):
                releaseRoom(for: message)
                try handle(event)
            default: try handle(event)
            }
            guard !isClosed else { return }
            if !wasOwing, end.acknowledgement == .soon { armAcknowledgement() }
            try progressed()
            if end.wantsToSend { scheduleFlush() }
        }
    }

    /// Frames are sealed as late as possible, so that they carry the latest acknowledgement.
    final func scheduleFlush() {
        guard !isFlushPending else { return }
        isFlushPending = true
        session.loop.deferFlush(self)
    }

    func flush() {
        isFlushPending = false
        closingOnError(writeFrames)
    }

    private final func writeFrames() throws {
        guard !isSuspended, let end, let stream = session.link?.stream else { return }
        while let frame = try end.nextFrame(now: .now) { stream.send(frame.bytes, descriptors: frame.descriptors) }
    }

    private final func armAcknowledgement() {
        if acknowledgementAlarm == nil {
            acknowledgementAlarm = Alarm(on: session.loop) { [unowned self] in
                isBusy = false
                closingOnError {
                    if end?.acknowledgement == .soon { try end?.signal(.acknowledgement) }
                    scheduleFlush()
                    try progressed()
                }
            }
        }
        // Moved on before it rings, so that steady traffic is never interrupted, but not for every frame.
        let now = Instant.now
        guard !isBusy || acknowledgementAlarm?.deadline ?? now < now + Self.shortestAcknowledgementWait else { return }
        isBusy = true
        acknowledgementAlarm?.set(at: now + Limits.acknowledgement)
    }

    final func isAwaitingRoom(for message: UInt64) -> Bool { room?.message == message }

    /// Gives up the room that a message was asked or granted, and returns its leases.
    @discardableResult
    final func releaseRoom(for message: UInt64) -> [DescriptorLease] {
        guard room?.message == message else { return [] }
        defer { session.descriptorBudget.withdrawClaim(of: self) }
        return room.take()?.leases ?? []
    }

    /// Tells the provider to drop a reply that nobody waits for, and that holds up those behind it.
    private final func decline(_ message: UInt64) throws {
        try end?.signal(.cancel, about: message)
        scheduleFlush()
    }

    private final func claimRoom(_ count: Int, for message: UInt64) {
        room = (message, [])
        session.descriptorBudget.claim(count, for: self, requester: isProvider ? peer?.endpoint.bundleID : nil) {
            leases in
            self.room = (message, leases)
            self.closingOnError { try self.end?.grantRoom(for: message) }
            self.scheduleFlush()
        }
    }

    private final func writeHandshake() throws {
        guard let message = try handshake?.write() else { return }
        session.link?.stream.send(
            ChannelHeader(channel: id, kind: .handshake, isFromProvider: isProvider).frame(carrying: message))
    }

    private final func readHandshake(_ message: [UInt8]) throws {
        guard try handshake?.read(message) != nil else { throw AppKineticsError.violation("a handshake out of turn") }
        if isProvider { try writeHandshake() }
        end = try handshake.take().map { ChannelEnd(id: id, isProvider: isProvider, ciphers: try $0.split()) }
        established()
    }
}
