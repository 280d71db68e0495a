import KineticsCrypto
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// One end of an established channel: sequence numbers, sealing, credit and resumption, with no I/O and no clock.
///
/// A frame's sequence number is its nonce. It is sealed once, kept until the peer acknowledges it, and sent again
/// byte for byte whenever the broker may have lost it. The peer drops what it has seen.
/// It is a class because a copy would use its nonces a second time.
package final class ChannelEnd {
    package enum Event {
        case nothing
        case message(IncomingMessage)
        /// The provider ran nothing for this request. The body is the error.
        case refused(message: UInt64, body: [UInt8])
        case cancelled(message: UInt64)
        /// Answer with `grantRoom` once this process can hold that many more.
        case roomWanted(message: UInt64, descriptors: Int)
        /// The provider takes no request after this one.
        case goodbye(lastAccepted: UInt64)
        case itemCredit(stream: UInt64, total: UInt64)
        case progress(message: UInt64, CallProgress)
    }

    package enum Urgency: Comparable { case none, soon, now }

    private static var window: UInt64 { UInt64(Limits.windowBytes) }
    /// Far more than a peer that acknowledges what it reads can cause.
    private static let maximumUnacknowledged: Int = 65_536

    package let id: ChannelID
    package let isProvider: Bool
    /// How soon an acknowledgement must go, should no other frame carry it.
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    package private(set) var acknowledgement: Urgency = .none
    /// The last message that has been sealed whole, and the last that the peer has acknowledged whole.
    private var lastSent: UInt64 = 0
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    package private(set) var lastDelivered: UInt64 = 0
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    package private(set) var unacknowledgedBytes: Int = 0
    /// These count only the frames that need credit, so they grow only while messages move.
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    private(set) var bytesAcknowledged: UInt64 = 0
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    private(set) var bytesReceived: UInt64 = 0
    /// Set while this end has too much work to take more.
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    package var withholdsCredit: Bool = false {
        didSet { if oldValue, !withholdsCredit, creditOwed > 0 { acknowledgement = .now } }
    }

    private let ciphers: Handshake.Ciphers
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    private var outbox: Outbox = Outbox()
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    private var inbox: Inbox
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    private var unacknowledged: Queue<SealedFrame> = Queue()
    /// Sealed, but not yet handed out by `nextFrame`.
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    private var signals: Queue<SealedFrame> = Queue()
    private(set) var framesSent: UInt64 = 0
    /// How many frames had been sent with the last one that was more than a lone acknowledgement.
    private var framesToConfirm: UInt64 = 0
    private var framesReceived: UInt64 = 0
    private var bytesSent: UInt64 = 0
    private var creditHeld: UInt64 = ChannelEnd.window
    private var creditGiven: UInt64 = ChannelEnd.window

    package init(id: ChannelID, isProvider: Bool, ciphers: Handshake.Ciphers, spare: SpareBuffer? = nil) {
        self.id = id
        self.isProvider = isProvider
        self.ciphers = ciphers
        inbox = Inbox(spare: spare)
    }

    package static func prologue(for channel: ChannelID, consumer: String, provider: String) -> [UInt8] {
        Array("AppKinetics channel".utf8) + channel.bytes + consumer.utf8 + [0] + provider.utf8
    }

    package var wantsToSend: Bool { acknowledgement == .now || outbox.count > 0 || !signals.isEmpty }
    package var unfinishedBytes: Int { inbox.unfinishedBytes }
    var unfinishedMemory: Int { inbox.unfinishedMemory }
    var unfinishedStream: [UInt8]? { inbox.unfinishedStream }
    package var queuedMessages: Int { outbox.count }
    package var queuedBytes: Int { outbox.queuedBytes }
    var queuedItemMessages: Int { outbox.itemMessages }
    /// Whether the peer has everything that it needs. A last lone acknowledgement is never itself acknowledged.
    package var isSettled: Bool { outbox.count == 0 && firstUnacknowledged >= framesToConfirm }
    /// Whether a frame that may have to go again could not go on a lane.
    var needsRelay: Bool { unacknowledged.elements.contains(where: \.needsRelay) }
    var firstUnacknowledged: UInt64 { framesSent - UInt64(unacknowledged.count) }

    /// Whether the peer has a message that was enqueued and not withdrawn.
    package func delivery(of message: UInt64) -> Delivery {
        message <= lastDelivered ? .yes : message <= lastSent ? .unknown : .no
    }

    // MARK: Sending

    func preferSmallPieces(_ isPreferred: Bool) { outbox.prefersSmallPieces = isPreferred }

    package func enqueue(_ message: OutgoingMessage) { outbox.append(message) }

    /// Takes back a message that has not left whole. False where it has.
    @discardableResult
    package func withdraw(_ message: UInt64) throws -> Bool {
        guard let peerHasHeard = outbox.remove(message) else { return false }
        if peerHasHeard { try signal(.cancel, about: message) }
        return true
    }

    /// Seals a frame that needs no credit, and so waits for nothing.
    package func signal(_ kind: ChannelHeader.Kind, about message: UInt64 = 0, body: [UInt8] = []) throws {
        var header = ChannelHeader(channel: id, kind: kind, isFromProvider: isProvider)
        header.messageID = message
        signals.append(try seal(header, route: [], body: EncodedValue(body), part: body.indices, descriptors: []))
    }

    package func grantRoom(for message: UInt64) throws {
        if inbox.grantRoom(for: message) { try signal(.grantDescriptors, about: message) }
    }

    /// The next frame to write, or nil where there is none or no credit for it.
    package func nextFrame(now: @autoclosure () -> Instant) throws -> SealedFrame? {
        if let frame = signals.popFirst() { return frame }
        let maySend = outbox.count > 0 && bytesSent < creditHeld
        let step = maySend ? outbox.next() : .idle
        switch step {
        case .idle:
            guard acknowledgement == .now else { return nil }
            try signal(.acknowledgement)
            return signals.popFirst()
        case .askForRoom(let message, let descriptors):
            try signal(.wantDescriptors, about: message, body: CBORWriter.encode(.integer(Int64(descriptors))))
            return signals.popFirst()
        case .send(let fragment):
            let message = fragment.message
            var header = ChannelHeader(
                channel: id, kind: fragment.isFirst ? message.kind : .continuation, isFromProvider: isProvider)
            header.messageID = message.id
            header.hasMore = !fragment.isLast
            header.wantsForeground = fragment.isFirst && message.wantsForeground
            header.wantsProgress = fragment.isFirst && message.wantsProgress
            if fragment.isFirst, message.deadline != .never {
                // Rounded up, so that the provider never gives up before the consumer.
                header.timeout =
                    UInt32(exactly: max(0, message.deadline.nanoseconds - now().nanoseconds) / 1_000_000 + 1) ?? 0
            }
            if fragment.isLast { lastSent = message.id }
            return try seal(
                header, route: fragment.isFirst ? message.route : [], body: message.body, part: fragment.body,
                descriptors: fragment.descriptors)
        }
    }

    /// What must go again after the broker lost the frames from `sequence` on.
    package func framesToResend(from sequence: UInt64) -> [SealedFrame] {
        signals = Queue()
        return unacknowledged.elements.filter { $0.sequence >= sequence }
    }

    private var creditOwed: UInt64 { withholdsCredit ? 0 : bytesReceived + Self.window - creditGiven }

    private func seal(
        _ header: ChannelHeader, route: [UInt8], body: EncodedValue, part: Range<Int>, descriptors: [Descriptor]
    ) throws -> SealedFrame {
        var header = header
        creditGiven += creditOwed
        header.sequence = framesSent
        header.acknowledged = framesReceived
        header.credit = creditGiven
        header.descriptorCount = descriptors.count
        // Spent before anything can fail, so that no nonce is ever used twice.
        framesSent += 1
        let bodyOffset = ChannelHeader.size + route.count
        let size = bodyOffset + part.count + Cipher.tagSize
        var bytes = ByteBuffer(capacity: size)
        let start = bytes.extend(by: size)
        header.write(into: UnsafeMutableRawBufferPointer(start: start, count: size))
        (start + ChannelHeader.size).copyMemory(from: route, byteCount: route.count)
        let bound = UnsafeRawBufferPointer(start: start + Frame.prefixSize, count: bodyOffset - Frame.prefixSize)
        let cipher = ciphers.sending
        var output = start + bodyOffset
        try cipher.beginSealing(nonce: Cipher.Nonce(counter: header.sequence), bound: bound)
        try body.forEachPiece(in: part) { piece in
            try cipher.continueSealing(piece, into: output)
            output += piece.count
        }
        try cipher.endSealing(tagInto: output)
        let isWindowed = header.kind.isWindowed
        let frame = SealedFrame(
            bytes: bytes, descriptors: descriptors, sequence: header.sequence, isWindowed: isWindowed,
            needsRelay: header.needsRelay,
            completedMessage: isWindowed && !header.hasMore ? header.messageID : 0)
        unacknowledged.append(frame)
        unacknowledgedBytes += size
        if isWindowed { bytesSent += UInt64(size) }
        if header.kind != .acknowledgement { framesToConfirm = framesSent }
        acknowledgement = .none
        return frame
    }

    // MARK: Receiving

    /// A throw means that the channel can no longer be trusted.
    package func receive(_ frame: Frame, header: ChannelHeader) throws -> Event {
        guard header.sequence >= framesReceived else { return .nothing }
        guard header.sequence == framesReceived else { throw AppKineticsError.violation("a frame out of order") }
        let body = try open(frame, header: header)
        framesReceived += 1
        try noteProgress(in: header)
        if header.kind != .acknowledgement { acknowledgement = max(acknowledgement, .soon) }

        switch (header.kind, isProvider) {
        case (.call, true), (.send, true), (.stream, true), (.reply, false), (.failure, false), (.items, false),
            (.continuation, _):
            guard bytesReceived < creditGiven else { throw AppKineticsError.violation("a frame beyond its credit") }
            bytesReceived += UInt64(frame.bytes.count)
            let message = try inbox.add(frame, header: header, body: body)
            if message?.kind == .send || creditOwed >= Self.window / 2 { acknowledgement = .now }
            return message.map(Event.message) ?? .nothing
        case (.acknowledgement, _): return .nothing
        case (.refusal, false): return .refused(message: header.messageID, body: body.array)
        case (.goodbye, false):
            acknowledgement = .now
            return .goodbye(lastAccepted: header.messageID)
        case (.cancel, _):
            inbox.abandon(header.messageID)
            return .cancelled(message: header.messageID)
        case (.wantDescriptors, _):
            let count = Int(try CBORReader.decode(body.array).integer ?? 0)
            try inbox.roomWanted(for: header.messageID, descriptors: count)
            return .roomWanted(message: header.messageID, descriptors: count)
        case (.grantDescriptors, _):
            outbox.roomGranted(for: header.messageID)
            return .nothing
        case (.itemCredit, true):
            guard let total = try CBORReader.decode(body.array).integer.flatMap(UInt64.init(exactly:)) else {
                throw AppKineticsError.violation("malformed credit for a stream")
            }
            return .itemCredit(stream: header.messageID, total: total)
        case (.progress, false): return .progress(message: header.messageID, try CallProgress(decoding: body.array))
        default: throw AppKineticsError.violation("a \(header.kind) frame in the wrong direction")
        }
    }

    func refuseUnfinished(with mark: UInt8) { inbox.refuseUnfinished(with: mark) }

    /// Returns the body of the frame's whole message, as far as that has come.
    private func open(_ frame: Frame, header: ChannelHeader) throws -> ByteBuffer {
        let sealed = UnsafeRawBufferPointer(rebasing: frame.bytes[header.bodyOffset...])
        let bound = UnsafeRawBufferPointer(rebasing: frame.bytes[Frame.prefixSize..<header.bodyOffset])
        let size = max(0, sealed.count - Cipher.tagSize)
        var body = inbox.buffer(for: header, adding: size)
        let nonce = Cipher.Nonce(counter: header.sequence)
        guard ciphers.receiving.open(sealed, nonce: nonce, bound: bound, into: body.extend(by: size)) else {
            throw AppKineticsError(.damaged, "A frame was changed on its way, so the channel was closed.")
        }
        return body
    }

    private func noteProgress(in header: ChannelHeader) throws {
        while firstUnacknowledged < header.acknowledged, let oldest = unacknowledged.popFirst() {
            unacknowledgedBytes -= oldest.bytes.count
            if oldest.isWindowed { bytesAcknowledged += UInt64(oldest.bytes.count) }
            if oldest.completedMessage != 0 { lastDelivered = oldest.completedMessage }
        }
        // Credit without acknowledgement would make this end keep frames without bound.
        guard header.acknowledged <= framesSent, header.credit <= bytesAcknowledged + Self.window,
            unacknowledged.count <= Self.maximumUnacknowledged
        else {
            throw AppKineticsError.violation("an impossible acknowledgement")
        }
        creditHeld = max(creditHeld, header.credit)
    }
}
