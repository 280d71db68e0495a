import FoundationEssentials

/// CBOR whose long byte strings stay where their owner has them, so that sealing reads them without a copy.
package struct EncodedValue: Sendable {
    /// All but the long byte strings.
    var bytes: [UInt8]
    /// Each long byte string, and how much of `bytes` comes before it.
    var bulk: [(position: Int, data: Data)] = []
    var bulkSize: Int = 0

    package init(_ bytes: [UInt8]) { self.bytes = bytes }

    package var count: Int { bytes.count + bulkSize }

    package var array: [UInt8] {
        if bulk.isEmpty { return bytes }
        var whole: [UInt8] = []
        whole.reserveCapacity(count)
        forEachPiece(in: 0..<count) { whole.append(contentsOf: $0.assumingMemoryBound(to: UInt8.self)) }
        return whole
    }

    /// Lends the bytes of that range, in order.
    package func forEachPiece(in range: Range<Int>, _ body: (UnsafeRawBufferPointer) throws -> Void) rethrows {
        var offset = 0
        func visit(_ piece: UnsafeRawBufferPointer) throws {
            let wanted = range.clamped(to: offset..<offset + piece.count)
            if !wanted.isEmpty {
                try body(
                    UnsafeRawBufferPointer(rebasing: piece[wanted.lowerBound - offset..<wanted.upperBound - offset]))
            }
            offset += piece.count
        }
        try bytes.withUnsafeBytes { bytes in
            var visited = 0
            for (position, data) in bulk where offset < range.upperBound {
                try visit(UnsafeRawBufferPointer(rebasing: bytes[visited..<position]))
                try data.withUnsafeBytes(visit)
                visited = position
            }
            try visit(UnsafeRawBufferPointer(rebasing: bytes[visited...]))
        }
    }
}
