import KineticsProtocol
import KineticsSystem

/// A connection between an app and a broker, which carries the frames of the wire protocol. Each direction keeps its
/// order and has delays of its own, so events on different links overtake each other.
final class SimulatedLink {
    final class Direction: BufferedTransport {
        struct Reader {
            let receive: (Frame) throws -> Void
            let ended: () throws -> Void
        }

        var reader: Reader?
        /// Tells the writer that a frame has been read, as a socket that becomes writable would.
        var onProgress: (() -> Void)?
        /// What is on its way counts as queued, as if the reader's socket held nothing.
        private(set) var queuedBytes: Int = 0
        private(set) var queuedDescriptors: Int = 0
        private(set) var writtenBytes: Int = 0
        var isBlocked: Bool { queuedBytes > 0 }
        var unreadBytes: Int { 0 }
        private let time: VirtualTime
        private var lastArrival: Instant = Instant(nanoseconds: 0)
        private var isOpen: Bool = true

        init(time: VirtualTime) { self.time = time }

        func send(_ frame: UnsafeRawBufferPointer, descriptors: [Descriptor], mark: UInt8) {
            guard isOpen else { return }
            var bytes = Array(frame.assumingMemoryBound(to: UInt8.self))
            bytes[Frame.descriptorCountOffset] = UInt8(descriptors.count)
            bytes[Frame.markOffset] = mark
            let readerStalls = time.oneIn(40)
            lastArrival = max(lastArrival, time.now + .microseconds(time.pick(readerStalls ? 1...30_000 : 1...300)))
            queuedBytes += bytes.count
            queuedDescriptors += descriptors.count
            time.at(lastArrival) { [self] in
                queuedBytes -= bytes.count
                queuedDescriptors -= descriptors.count
                writtenBytes += bytes.count
                try bytes.withUnsafeBytes { try reader?.receive(Frame($0, descriptors: descriptors)) }
                onProgress?()
            }
        }

        func close() { end(losingFrames: false) }

        fileprivate func end(losingFrames: Bool) {
            guard isOpen else { return }
            isOpen = false
            let soon = time.now + .microseconds(time.pick(0...500))
            time.at(losingFrames ? soon : max(soon, lastArrival)) { [self] in
                onProgress = nil
                try reader.take()?.ended()
            }
        }
    }

    /// From the app to the broker.
    let up: Direction
    let down: Direction

    init(time: VirtualTime) {
        up = Direction(time: time)
        down = Direction(time: time)
    }

    /// Some of what is on its way still arrives, and then the end.
    func sever() {
        up.end(losingFrames: true)
        down.end(losingFrames: true)
    }

    /// The app hangs up, and the broker reads all that it has written.
    func close() {
        up.end(losingFrames: false)
        down.end(losingFrames: true)
    }
}

extension Transport {
    func send(_ message: ControlMessage) throws {
        for frame in try message.frames() { send(frame) }
    }
}
