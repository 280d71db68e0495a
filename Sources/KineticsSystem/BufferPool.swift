/// Spare output buffers. Connections borrow one only while they have something to write, so that an idle one holds
/// no memory and a busy one does not allocate.
package final class BufferPool {
    private static let maximumSpares: Int = 4
    private static let maximumCapacity: Int = 512 << 10

    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    private var spares: [[UInt8]] = []

    package func take() -> [UInt8] { spares.popLast() ?? [] }

    /// Leaves `buffer` empty.
    package func recycle(_ buffer: inout [UInt8]) {
        if spares.count < Self.maximumSpares, (1...Self.maximumCapacity).contains(buffer.capacity) {
            buffer.removeAll(keepingCapacity: true)
            spares.append(buffer)
        }
        buffer = []
    }
}
