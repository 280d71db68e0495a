import KineticsSystem

/// The buffer of an app's last large message, for as long as more are likely. The allocator would give a freed one back
/// to the kernel, and faulting its pages in again takes longer than decrypting into them.
package final class SpareBuffer {
    private static let sizes: ClosedRange<Int> = (128 << 10)...(2 << 20)
    private static let lifetime: Duration = .milliseconds(100)

    private var buffer: ByteBuffer?
    private var expiry: Alarm?

    init(on scheduler: any Scheduler) {
        expiry = Alarm(on: scheduler) { [weak self] in self?.buffer = nil }
    }

    /// Nil where there is none, or its message is still being read.
    func take() -> ByteBuffer? { buffer?.reuse() == true ? buffer.take() : nil }

    func keep(_ used: ByteBuffer) {
        guard Self.sizes.contains(used.capacity) else { return }
        buffer = used
        expiry?.set(after: Self.lifetime)
    }
}
