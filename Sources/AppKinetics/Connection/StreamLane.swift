import KineticsChannel
import KineticsProtocol
import KineticsSystem
import KineticsTransport

/// A lane on a real socket. It ends by itself once a new broker has revoked its permit.
final class StreamLane: LaneSocket, FrameStreamDelegate {
    private let stream: FrameStream
    /// Only a provider has one, since it is requests that a new broker must have a say in.
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    private var permit: LanePermit?
    private var listener: (any LaneListener)?
    private var quickReplies: QuickReplies = QuickReplies()
    private var shortWaits: ShortWaits = ShortWaits()
    /// Set while a program's own thread reads in place of the loop, which takes over once that has stayed away.
    private var loan: Alarm?
    private var isLoanExtended: Bool = false
    /// Set while a caller keeps the lane and is not waiting. Nobody would read the answer to what is sent meanwhile.
    private var isBetweenCalls: Bool = false
    private var isCallerWaiting: Bool = false
    private let loop: EventLoop

    init(_ socket: Descriptor, permit: LanePermit?, on loop: EventLoop) {
        stream = FrameStream(socket, taking: .nothing, on: loop)
        self.permit = permit
        self.loop = loop
    }

    var queuedBytes: Int { stream.queuedBytes }
    var runsBesidePeer: Bool { ShortWaits.hasSecondCPU }

    func hasPermit() -> Bool { permit?.stands() != false }

    func start(listener: any LaneListener) throws {
        try stream.start(delegate: self)
        self.listener = listener
    }

    func send(_ frame: UnsafeRawBufferPointer, descriptors: [Descriptor], mark: UInt8) {
        if isBetweenCalls { watchAgain() }
        stream.send(frame, descriptors: descriptors, mark: mark)
    }

    func send(keeping frame: ByteBuffer) {
        if isBetweenCalls { watchAgain() }
        stream.send(keeping: frame)
    }

    func drain() { stream.drain() }

    func close() {
        listener = nil
        loan.take()?.cancel()
        stream.close()
    }

    // MARK: Waiting in the caller

    /// Nil unless a caller should wait for its reply, and then call `endWait`. The loop does not read meanwhile.
    func beginWait() -> ReplyWait? {
        guard quickReplies.shouldWait() else { return nil }
        isBetweenCalls = false
        isCallerWaiting = true
        stream.stopWatching()
        return ReplyWait(socket: stream.socket, shortWaits: shortWaits)
    }

    /// With `keepsLane`, the loop stays away for the next call too, which spares two system calls each time.
    func endWait(_ wait: ReplyWait, for call: PendingCall, keepsLane: () -> Bool) {
        isCallerWaiting = false
        stream.readOnce()
        shortWaits = wait.shortWaits
        quickReplies.waited(wasAnswered: call.hasEnded)
        if call.hasEnded, keepsLane(), queuedBytes == 0 {
            isBetweenCalls = true
            extendLoan()
        } else {
            watchAgain()
        }
    }

    // MARK: Waiting in the provider

    /// Nil unless a provider's thread should wait for the next request, and then call `endWaitForRequest`.
    ///
    /// The next request may come before that thread is back from its handler, so the loop stays away meanwhile.
    func beginWaitForRequest() -> ReplyWait? {
        guard listener != nil, queuedBytes == 0, quickReplies.shouldWait() else {
            watchAgain()
            return nil
        }
        stream.stopWatching()
        extendLoan()
        return ReplyWait(socket: stream.socket, shortWaits: shortWaits)
    }

    func endWaitForRequest(_ wait: ReplyWait, hasRequest: () -> Bool) {
        stream.readOnce()
        shortWaits = wait.shortWaits
        quickReplies.waited(wasAnswered: hasRequest())
        if !hasRequest() { watchAgain() }
    }

    // MARK: Loans

    private func extendLoan() {
        isLoanExtended = true
        guard loan == nil, listener != nil else { return }
        loan = Alarm(on: loop) { self.checkLoan() }
        loan?.set(after: Limits.laneLoan)
    }

    private func checkLoan() {
        // A caller that waits would not wake for a reply that the loop has read.
        if exchange(&isLoanExtended, with: false) || isCallerWaiting {
            loan?.set(after: Limits.laneLoan)
        } else {
            watchAgain()
        }
    }

    private func watchAgain() {
        isBetweenCalls = false
        loan.take()?.cancel()
        stream.resumeWatching()
    }

    // MARK: FrameStreamDelegate

    func received(_ frame: Frame) throws {
        if hasPermit() {
            try listener?.received(frame)
        } else {
            stream.close()
            streamEnded(error: nil)
        }
    }

    func streamEnded(error: AppKineticsError?) { listener.take()?.laneEnded(error: error) }
}
