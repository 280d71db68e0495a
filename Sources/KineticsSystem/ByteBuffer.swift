/// Bytes that a cipher writes in place. An array would have to be zeroed first, and costs more to make.
///
/// Copies share their memory. Whoever makes a buffer fills it, and nobody changes what has been passed on, which is why
/// it is `@unchecked Sendable`.
@frozen @usableFromInline
package struct ByteBuffer: @unchecked Sendable {
    /// The header is the capacity.
    @usableFromInline final class Storage: ManagedBuffer<Int, UInt8> {}

    @usableFromInline var storage: ManagedBuffer<Int, UInt8>
    @usableFromInline var used: Int = 0

    package init(capacity: Int) { storage = Storage.create(minimumCapacity: capacity) { _ in capacity } }

    @inlinable package var count: Int { used }
    package var capacity: Int { storage.withUnsafeMutablePointerToHeader { $0.pointee } }
    package var array: [UInt8] { withUnsafeBytes { Array($0.assumingMemoryBound(to: UInt8.self)) } }

    /// Adds that many bytes, which the caller must write before it does anything else with the buffer.
    package mutating func extend(by extra: Int) -> UnsafeMutableRawPointer {
        if used + extra > capacity {
            var larger = ByteBuffer(capacity: max(used + extra, 2 * capacity))
            withUnsafeBytes {
                UnsafeMutableRawBufferPointer(start: larger.extend(by: used), count: used).copyMemory(from: $0)
            }
            self = larger
        }
        defer { used += extra }
        return storage.withUnsafeMutablePointerToElements { UnsafeMutableRawPointer($0 + used) }
    }

    /// Empties it for another use, unless a copy still has its bytes.
    package mutating func reuse() -> Bool {
        guard isKnownUniquelyReferenced(&storage) else { return false }
        used = 0
        return true
    }

    @inlinable
    package func withUnsafeBytes<Result>(_ body: (UnsafeRawBufferPointer) throws -> Result) rethrows -> Result {
        try storage.withUnsafeMutablePointerToElements { try body(UnsafeRawBufferPointer(start: $0, count: used)) }
    }
}
