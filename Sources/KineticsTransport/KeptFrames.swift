import CLinux
import Glibc
import KineticsSystem

/// Large frames that wait for the end of the turn where their sender has them, so that the socket can take them
/// without a copy.
struct KeptFrames {
    /// Below this, a copy costs less than a piece of its own.
    static var smallest: Int { 16 << 10 }

    private(set) var byteCount: Int = 0
    private var frames: [ByteBuffer] = []

    mutating func append(_ frame: ByteBuffer) {
        frames.append(frame)
        byteCount += frame.count
    }

    /// Makes one attempt to write them, and `following` behind them. Returns how much the socket took, and a copy of
    /// what it left of these frames. A failure counts as nothing taken.
    mutating func write(to socket: Descriptor, before following: UnsafeRawBufferPointer) -> (
        written: Int, rest: [UInt8]
    ) {
        defer { self = KeptFrames() }
        // A buffer's bytes stay where they are for as long as it is kept.
        let pieces = frames.map { $0.withUnsafeBytes { $0 } }
        let vectors = (pieces + [following]).map {
            iovec(iov_base: UnsafeMutableRawPointer(mutating: $0.baseAddress), iov_len: $0.count)
        }
        let written = max(0, ak_send_pieces(socket.number, vectors, Int32(vectors.count)))
        var skipped = written
        var rest: [UInt8] = []
        for piece in pieces {
            rest.append(contentsOf: piece.assumingMemoryBound(to: UInt8.self).dropFirst(skipped))
            skipped = max(0, skipped - piece.count)
        }
        withExtendedLifetime(frames) {}
        return (written, rest)
    }
}
