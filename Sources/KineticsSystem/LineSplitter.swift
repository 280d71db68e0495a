import Glibc

/// Cuts bytes that come in blocks into lines. Where the blocks end makes no difference to the lines.
///
/// Take every line before adding the next block. It then holds no more than one block and the limit.
package struct LineSplitter: Sendable {
    package struct Line: Hashable, Sendable {
        /// The first is 1.
        package let number: Int
        /// Without its line feed, or a carriage return before that.
        package let bytes: [UInt8]
        /// Whether the line is over the limit, so that `bytes` is only its start.
        package let isCut: Bool

        package var isBlank: Bool { bytes.allSatisfy { $0 == 0x20 || $0 == 0x09 || $0 == 0x0D } }
    }

    private let limit: Int
    private var buffer: [UInt8] = []
    /// Where the next line starts.
    private var start: Int = 0
    /// No line feed lies between `start` and here, so a long line is searched only once.
    private var searched: Int = 0
    private var lastNumber: Int = 0
    private var isSkippingCutLine: Bool = false
    private var hasEnded: Bool = false

    /// `limit` counts all the bytes of a line but its line feed.
    package init(limit: Int) { self.limit = limit }

    /// The bytes that no line has taken yet.
    package var heldBytes: Int { buffer.count - start }

    package mutating func append(_ block: some Sequence<UInt8>) {
        dropTakenBytes()
        buffer.append(contentsOf: block)
    }

    /// The same, without the cost of a generic sequence.
    package mutating func append(_ block: UnsafeRawBufferPointer) {
        dropTakenBytes()
        buffer.append(contentsOf: block.assumingMemoryBound(to: UInt8.self))
    }

    /// Nothing more will come, so what follows the last line feed is a line too.
    package mutating func end() { hasEnded = true }

    /// Nil where more must come first. A line that is over the limit is given as soon as that is known.
    package mutating func next() -> Line? {
        if isSkippingCutLine {
            guard let feed = findLineFeed() else {
                advance(to: buffer.count)
                return nil
            }
            advance(to: feed + 1)
            isSkippingCutLine = false
        }
        let feed = findLineFeed()
        let end = feed ?? buffer.count
        let isCut = end - start > limit
        guard feed != nil || isCut || (hasEnded && end > start) else { return nil }
        var bytes = Array(buffer[start..<min(end, start + limit)])
        if !isCut, bytes.last == 0x0D { bytes.removeLast() }
        isSkippingCutLine = isCut && feed == nil
        advance(to: feed == nil ? end : end + 1)
        // The room that a long line took is given back now, since the next block may be long in coming.
        if bytes.count > heldBytes { dropTakenBytes() }
        lastNumber += 1
        return Line(number: lastNumber, bytes: bytes, isCut: isCut)
    }

    private mutating func findLineFeed() -> Int? {
        let feed = buffer.withUnsafeBytes { [searched] bytes -> Int? in
            guard let base = bytes.baseAddress, let found = memchr(base + searched, 0x0A, bytes.count - searched) else {
                return nil
            }
            return UnsafeRawPointer(found) - base
        }
        searched = feed ?? buffer.count
        return feed
    }

    private mutating func advance(to position: Int) {
        start = position
        searched = position
    }

    private mutating func dropTakenBytes() {
        guard start > 0 else { return }
        buffer = Array(buffer[start...])
        searched -= start
        start = 0
    }
}
