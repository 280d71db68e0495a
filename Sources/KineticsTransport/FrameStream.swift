import Glibc
import KineticsModel
import KineticsProtocol
import KineticsSystem

package protocol FrameStreamDelegate: AnyObject {
    /// A throw ends the stream.
    func received(_ frame: Frame) throws
    /// The peer went away, or `received` threw. It is not called for `close`.
    func streamEnded(error: AppKineticsError?)
    /// Bytes were written or read, so what the stream holds may have changed.
    func streamProgressed()
    /// Whether this many descriptors may enter the kernel now. If not, the stream asks again a little later.
    func mayPass(descriptors count: Int) -> Bool
    func passed(descriptors count: Int)
}

extension FrameStreamDelegate {
    package func streamProgressed() {}
    package func mayPass(descriptors count: Int) -> Bool { true }
    package func passed(descriptors count: Int) {}
}

/// Frames and their descriptors over one socket.
package final class FrameStream: BufferedTransport, Flushable {
    private enum Reading { case data, nothing, end }

    /// Edge-triggered, which spares the kernel a second poll of the socket for every read.
    private static let reading: Watch.Events = [.readable, .peerClosed, .edgeTriggered]
    private static let firstRetry: Duration = .milliseconds(1)
    private static let slowestRetry: Duration = .milliseconds(500)
    /// So much is written without waiting for the end of the turn, so that the peer can start on a large message. On one
    /// CPU it could not, and each write would cost two changes of process.
    private let largeOutput: Int = ShortWaits.hasSecondCPU ? 16 << 10 : .max

    package let socket: Descriptor
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    package private(set) var isBlocked: Bool = false

    private let loop: EventLoop
    private var delegate: (any FrameStreamDelegate)?
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    private var watch: Watch?
    /// The start of a frame whose rest has yet to come, and during a pause any whole frames before it.
    private var unfinishedInput: ArraySlice<UInt8> = []
    private var isPaused: Bool = false
    /// Whether the socket has reported input during a pause. It does not report the same input twice.
    private var hasMissedInput: Bool = false
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    private var arrivals: DescriptorInbox
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    private var output: OutputQueue = OutputQueue()
    private var isFlushPending: Bool = false
    private var isPeerGone: Bool = false
    private var retry: Alarm?
    private var retryDelay: Duration = FrameStream.firstRetry

    package init(_ socket: Descriptor, taking wanted: WantedDescriptors = .files, on loop: EventLoop) {
        self.socket = socket
        arrivals = DescriptorInbox(taking: wanted)
        self.loop = loop
    }

    /// The stream and its delegate keep each other alive from now until it ends or is closed.
    package func start(delegate: any FrameStreamDelegate) throws {
        watch = try Watch(socket, for: Self.reading, on: loop) { self.handle($0) }
        self.delegate = delegate
    }

    package var isOpen: Bool { watch != nil }
    package var queuedBytes: Int { output.queuedBytes }
    package var writtenBytes: Int { output.writtenBytes }
    package var queuedDescriptors: Int { output.queuedDescriptors }
    package var unreadBytes: Int { UnixSocket.unreadBytes(of: socket) }
    package var unfinishedBytes: Int { unfinishedInput.count }
    package var unfinishedDescriptors: Int { arrivals.descriptorCount }

    package func send(_ frame: UnsafeRawBufferPointer, descriptors: [Descriptor], mark: UInt8) {
        loop.assertIsLocked()
        guard isOpen, !isPeerGone else { return }
        output.append(frame, descriptors: descriptors, mark: mark, using: loop.buffers)
        scheduleWrite()
    }

    package func send(keeping frame: ByteBuffer) {
        loop.assertIsLocked()
        guard isOpen, !isPeerGone else { return }
        output.append(keeping: frame, using: loop.buffers)
        scheduleWrite()
    }

    private func scheduleWrite() {
        if queuedBytes >= largeOutput, !isBlocked, queuedDescriptors == 0 { write() }
        if !isFlushPending, !isBlocked {
            isFlushPending = true
            loop.deferFlush(self)
        }
    }

    /// Writes what the socket takes at once, and lets go of everything.
    package func close() {
        loop.assertIsLocked()
        guard isOpen else { return }
        write()
        discardOutput()
        watch = nil
        delegate = nil
        unfinishedInput = []
        arrivals.removeAll()
        UnixSocket.shutDown(socket)
    }

    /// Delivers the frames that the peer has written so far, and closes.
    package func drain() {
        guard let delegate else { return }
        write()
        UnixSocket.shutDown(socket)
        // The caller may be in the middle of another stream's frames, which lie in the loop's buffer.
        let buffer = UnsafeMutableRawBufferPointer.allocate(byteCount: 2 * Frame.maximumSize, alignment: 1)
        defer { buffer.deallocate() }
        do {
            while isOpen, try read(into: buffer, for: delegate) == .data {}
            close()
        } catch {
            fail(with: error, telling: delegate)
        }
    }

    package func flush() {
        isFlushPending = false
        guard isOpen else { return }
        write()
        delegate?.streamProgressed()
    }

    /// Delivers no more frames, nor the end of the stream, until `resume`. Writing goes on.
    package func pause() {
        loop.assertIsLocked()
        isPaused = true
    }

    /// Delivers the frames that were held back, and reads on. Do not call it from `received`.
    package func resume() {
        loop.assertIsLocked()
        isPaused = false
        guard let delegate else { return }
        do {
            let input = unfinishedInput
            unfinishedInput = []
            let left = try input.withUnsafeBytes { try deliver($0, to: delegate).count }
            guard isOpen else { return }
            // A slice keeps its whole array, so it is copied once most of that has been delivered.
            let rest = input.suffix(left)
            unfinishedInput = rest.startIndex > left ? ArraySlice(Array(rest)) : rest
            if !input.isEmpty { delegate.streamProgressed() }
        } catch {
            fail(with: error, telling: delegate)
        }
        if hasMissedInput, !isPaused {
            hasMissedInput = false
            watch?.rearm()
        }
    }

    /// Keeps the loop from being woken by input, for a thread that will wait for it and then call `readOnce`.
    package func stopWatching() { watch?.change(to: .edgeTriggered) }

    /// Delivers what has come, on this thread.
    package func readOnce() {
        loop.assertIsLocked()
        handle(.readable)
    }

    /// Leaves later input to the loop again.
    package func resumeWatching() { watch?.change(to: isBlocked ? Self.reading.union(.writable) : Self.reading) }

    private func handle(_ events: Watch.Events) {
        if events.contains(.writable) { flush() }
        guard events.rawValue != Watch.Events.writable.rawValue, let delegate else { return }
        guard !isPaused else {
            hasMissedInput = true
            return
        }
        // The end of the stream may lie behind the data, and is announced only once.
        if events.meansEnd { watch?.rearm() }
        do {
            // One read a turn, so that no peer can keep the others waiting.
            if try read(into: loop.scratch, for: delegate) != .end { return }
            close()
            delegate.streamEnded(error: nil)
        } catch {
            fail(with: error, telling: delegate)
        }
    }

    private func fail(with error: any Error, telling delegate: any FrameStreamDelegate) {
        guard isOpen else { return }
        delegate.streamEnded(error: AppKineticsError(wrapping: error))
        close()
    }

    // MARK: Reading

    private func read(into scratch: UnsafeMutableRawBufferPointer, for delegate: any FrameStreamDelegate) throws
        -> Reading
    {
        let carried = unfinishedInput.count
        let (count, hadDescriptors) = try arrivals.read(
            socket, into: UnsafeMutableRawBufferPointer(rebasing: scratch[carried...]))
        guard count > 0 else { return count < 0 && errno == EAGAIN ? .nothing : .end }
        // A short read has emptied the socket (epoll(7)), unless descriptors ended it.
        if carried + count == scratch.count || hadDescriptors { watch?.rearm() }
        if carried > 0 {
            unfinishedInput.withUnsafeBytes(scratch.copyMemory)
            unfinishedInput = []
        }
        let rest = try deliver(UnsafeRawBufferPointer(rebasing: scratch[..<(carried + count)]), to: delegate)
        guard isOpen else { return .data }
        if !rest.isEmpty { unfinishedInput = ArraySlice(rest.assumingMemoryBound(to: UInt8.self)) }
        if carried + rest.count > 0 { delegate.streamProgressed() }
        return .data
    }

    /// Hands over whole frames until there are no more or the delegate pauses, and returns the rest.
    private func deliver(_ input: UnsafeRawBufferPointer, to delegate: any FrameStreamDelegate) throws
        -> UnsafeRawBufferPointer
    {
        var rest = input
        while isOpen, !isPaused, let size = try Frame.completeSize(in: rest) {
            let bytes = UnsafeRawBufferPointer(rebasing: rest[..<size])
            try delegate.received(Frame(bytes, descriptors: arrivals.claim(for: bytes)))
            rest = UnsafeRawBufferPointer(rebasing: rest[size...])
        }
        guard arrivals.batchCount <= (rest.isEmpty ? 0 : 1) || isPaused || !isOpen else {
            throw AppKineticsError.violation("descriptors that belong to no frame")
        }
        return rest
    }

    // MARK: Writing

    private func write() {
        while queuedBytes > 0 {
            let descriptors = output.nextDescriptors
            let mayPass = descriptors == 0 || delegate?.mayPass(descriptors: descriptors) != false
            switch mayPass ? output.write(to: socket) : ETOOMANYREFS {
            case 0:
                guard descriptors > 0 else { continue }
                retryDelay = Self.firstRetry
                delegate?.passed(descriptors: descriptors)
            case EINTR: continue
            case EAGAIN: return waitUntilWritable()
            // The app or the user has too many descriptors in flight. The socket still polls writable.
            case ETOOMANYREFS, ENOBUFS, ENOMEM:
                if !output.dispenseWithDescriptors() { return retryLater() }
            default:
                // What the peer said before it went is still to be read. If it has not gone, it must not wait.
                UnixSocket.shutDown(socket)
                isPeerGone = true
                return discardOutput()
            }
        }
        discardOutput()
    }

    /// Being edge-triggered, the watch then reports each time that the peer has read something.
    private func waitUntilWritable() {
        isBlocked = true
        watch?.change(to: Self.reading.union(.writable))
        output.compact()
    }

    /// The peer's next read usually makes room. Where the room is held by others, only time tells.
    private func retryLater() {
        waitUntilWritable()
        if retry == nil {
            retry = Alarm(on: loop) {
                self.retryDelay = min(self.retryDelay * 2, Self.slowestRetry)
                self.flush()
            }
        }
        retry?.set(noLaterThan: .now + retryDelay)
    }

    private func discardOutput() {
        output.removeAll(returningTo: loop.buffers)
        guard isBlocked else { return }
        isBlocked = false
        retry.take()?.cancel()
        watch?.change(to: Self.reading)
    }
}
