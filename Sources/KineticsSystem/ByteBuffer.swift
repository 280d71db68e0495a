import Glibc

/// Bytes that a cipher writes in place. An array would have to be zeroed first, or grown by a copy.
///
/// Whoever makes it fills it, and nobody changes it once it has been passed on. That is why it is `@unchecked Sendable`.
@usableFromInline
package final class ByteBuffer: @unchecked Sendable {
    package private(set) var count: Int = 0
    private var capacity: Int
    private var start: UnsafeMutableRawPointer

    package init(capacity: Int) {
        self.capacity = capacity
        start = Self.allocate(capacity, replacing: nil)
    }

    deinit { free(start) }

    /// Adds that many bytes, which the caller must write before it does anything else with the buffer.
    package func extend(by extra: Int) -> UnsafeMutableRawPointer {
        if count + extra > capacity {
            capacity = max(count + extra, 2 * capacity)
            start = Self.allocate(capacity, replacing: start)
        }
        defer { count += extra }
        return start + count
    }

    @inlinable
    package func withUnsafeBytes<Result>(_ body: (UnsafeRawBufferPointer) throws -> Result) rethrows -> Result {
        defer { withExtendedLifetime(self) {} }
        return try body(contents)
    }

    package var array: [UInt8] { withUnsafeBytes { Array($0.assumingMemoryBound(to: UInt8.self)) } }

    @usableFromInline var contents: UnsafeRawBufferPointer { UnsafeRawBufferPointer(start: start, count: count) }

    private static func allocate(_ size: Int, replacing old: UnsafeMutableRawPointer?) -> UnsafeMutableRawPointer {
        guard let memory = realloc(old, max(1, size)) else { fatalError("There is no memory for \(size) bytes.") }
        return memory
    }
}
