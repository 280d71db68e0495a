/// Spare output buffers. Connections borrow one only while they have something to write, so that an idle one holds
/// no memory and a busy one does not allocate.
package final class BufferPool {
    private static let maximumSpares: Int = 4
    /// Of all the spares together.
    private static let maximumCapacity: Int = 512 << 10

    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    private var spares: [[UInt8]] = []

    package func take() -> [UInt8] { spares.popLast() ?? [] }

    /// Leaves `buffer` empty.
    package func recycle(_ buffer: inout [UInt8]) {
        let total = spares.reduce(buffer.capacity) { $0 + $1.capacity }
        if spares.count < Self.maximumSpares, buffer.capacity > 0, total <= Self.maximumCapacity {
            buffer.removeAll(keepingCapacity: true)
            spares.append(buffer)
        }
        buffer = []
    }
}
