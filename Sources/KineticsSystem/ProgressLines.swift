/// Reads the lines in which a program says how far it has come, such as `0.4 Converting` or `40% Converting`.
///
/// A line that starts with no number keeps the last fraction. Only the latest line counts, so nothing piles up.
package struct ProgressLines: Sendable {
    package struct Note: Hashable, Sendable {
        /// From 0 to 1.
        package let fraction: Double
        package let message: String

        package init(fraction: Double, message: String) {
            self.fraction = fraction
            self.message = message
        }
    }

    private var splitter: LineSplitter
    private var fraction: Double = 0

    /// What a line has beyond `limit` bytes is left out.
    package init(limit: Int) { splitter = LineSplitter(limit: limit) }

    /// What the last line that `block` completes says, if it completes one that is not blank.
    package mutating func read(_ block: some Sequence<UInt8>) -> Note? {
        splitter.append(block)
        return readLines()
    }

    /// What a last line without a line feed says.
    package mutating func end() -> Note? {
        splitter.end()
        return readLines()
    }

    private mutating func readLines() -> Note? {
        var message: ArraySlice<UInt8>?
        while let line = splitter.next() {
            guard !line.isBlank else { continue }
            let text = line.bytes.drop(while: Self.isSpace)
            let word = text.prefix { !Self.isSpace($0) }
            if let given = Self.fraction(from: word) {
                fraction = given
                message = text[word.endIndex...]
            } else {
                message = text
            }
        }
        return message.map { Note(fraction: fraction, message: String(decoding: $0, as: UTF8.self).trimmed) }
    }

    private static func isSpace(_ byte: UInt8) -> Bool { byte == 0x20 || byte == 0x09 }

    private static func fraction(from word: ArraySlice<UInt8>) -> Double? {
        let isPercentage = word.last == UInt8(ascii: "%")
        let digits = isPercentage ? word.dropLast() : word
        // Double would also take words such as "infinity" and "NaN", and hexadecimal.
        guard digits.allSatisfy("0123456789.eE+-".utf8.contains),
            let number = Double(String(decoding: digits, as: UTF8.self))
        else { return nil }
        // A count, as in "3 of 10 files", is part of the message.
        guard isPercentage || number < 2 else { return nil }
        return min(1, max(0, isPercentage ? number / 100 : number))
    }
}
