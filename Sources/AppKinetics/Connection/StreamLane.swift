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

    init(_ socket: Descriptor, permit: LanePermit?, on loop: EventLoop) {
        stream = FrameStream(socket, taking: .nothing, on: loop)
        self.permit = permit
    }

    var queuedBytes: Int { stream.queuedBytes }
    var runsBesidePeer: Bool { ShortWaits.hasSecondCPU }

    func hasPermit() -> Bool { permit?.stands() != false }

    func start(listener: any LaneListener) throws {
        try stream.start(delegate: self)
        self.listener = listener
    }

    func send(_ frame: UnsafeRawBufferPointer, descriptors: [Descriptor], mark: UInt8) {
        stream.send(frame, descriptors: descriptors, mark: mark)
    }

    func send(keeping frame: ByteBuffer) { stream.send(keeping: frame) }

    func drain() { stream.drain() }

    func close() {
        listener = nil
        stream.close()
    }

    // MARK: Waiting in the caller

    /// Nil unless a caller should wait for its reply, and then call `endWait`. The loop does not read meanwhile.
    func beginWait() -> ReplyWait? {
        guard quickReplies.shouldWait() else { return nil }
        stream.stopWatching()
        return ReplyWait(socket: stream.socket, shortWaits: shortWaits)
    }

    func endWait(_ wait: ReplyWait, for call: PendingCall) {
        stream.readAndWatch()
        shortWaits = wait.shortWaits
        quickReplies.waited(wasAnswered: call.hasEnded)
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
