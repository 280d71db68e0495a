import KineticsSystem

/// Somewhere to write frames, in order. The logic of channels and of routing knows no more of a socket than this.
package protocol Transport: AnyObject {
    /// The frame is copied. `mark` is for the broker alone: see `Frame.mark`.
    func send(_ frame: UnsafeRawBufferPointer, descriptors: [Descriptor], mark: UInt8)
    /// For a frame without descriptors that will not change, which the transport may keep instead of copying it.
    func send(keeping frame: ByteBuffer)
}

/// A transport whose reader may fall behind. The broker decides by these figures what more to queue for that reader.
package protocol BufferedTransport: Transport {
    /// How many bytes have left since the start.
    var writtenBytes: Int { get }
    var queuedBytes: Int { get }
    var queuedDescriptors: Int { get }
    /// Whether the last attempt to write left something behind.
    var isBlocked: Bool { get }
    /// Bytes that have left, and that the reader has yet to take.
    var unreadBytes: Int { get }
    /// Writes what it can at once, and lets go of the rest.
    func close()
}

extension Transport {
    package func send(keeping frame: ByteBuffer) { frame.withUnsafeBytes { send($0, descriptors: [], mark: 0) } }

    @inline(__always) package func send(_ frame: [UInt8], descriptors: [Descriptor] = []) {
        frame.withUnsafeBytes { send($0, descriptors: descriptors, mark: 0) }
    }

    /// Notices hold only IDs and short texts, which always encode.
    package func notify(_ notice: some Notice) {
        for frame in (try? ControlMessage(notice).frames()) ?? [] { send(frame) }
    }
}
