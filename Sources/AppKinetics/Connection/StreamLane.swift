import KineticsChannel
import KineticsProtocol
import KineticsSystem
import KineticsTransport

/// A lane on a real socket. It ends by itself once a new broker has revoked its permit.
final class StreamLane: LaneSocket, FrameStreamDelegate {
    private let stream: FrameStream
    private var permit: LanePermit
    private var listener: (any LaneListener)?
    private var quickReplies: QuickReplies = QuickReplies()

    init(_ socket: Descriptor, permit: LanePermit, on loop: EventLoop) {
        // The peer can leave descriptors in it that are slow to close.
        socket.closeOnWorker()
        stream = FrameStream(socket, on: loop)
        self.permit = permit
    }

    var queuedBytes: Int { stream.queuedBytes }

    func start(listener: any LaneListener) throws {
        try stream.start(delegate: self)
        self.listener = listener
    }

    func send(_ frame: UnsafeRawBufferPointer, descriptors: [Descriptor], mark: UInt8) {
        stream.send(frame, descriptors: descriptors, mark: mark)
    }

    func drain() { stream.drain() }

    func close() {
        listener = nil
        stream.close()
    }

    // MARK: Waiting in the caller

    /// Returns the socket, if a caller should wait on it and then call `endWait`. The loop does not read meanwhile.
    func beginWait() -> Descriptor? {
        guard quickReplies.shouldWait() else { return nil }
        stream.stopWatching()
        return stream.socket
    }

    func endWait(for call: PendingCall) {
        stream.readAndWatch()
        quickReplies.waited(wasAnswered: call.hasEnded)
    }

    // MARK: FrameStreamDelegate

    func received(_ frame: Frame) throws {
        if permit.stands() {
            try listener?.received(frame)
        } else {
            stream.close()
            streamEnded(error: nil)
        }
    }

    func streamEnded(error: AppKineticsError?) { listener.take()?.laneEnded(error: error) }
}
