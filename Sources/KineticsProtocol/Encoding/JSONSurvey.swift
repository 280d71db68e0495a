import KineticsModel
import KineticsSystem

/// One pass over JSON's tokens, with no regard for its grammar. `JSONReader` says why.
struct JSONSurvey {
    /// The key of the object that stands in for a double. No input can guess it.
    static let doubleMark: String = randomBytes(8).hex

    /// The input, with comments blanked so that lines and columns stay where they were.
    private(set) var text: [UInt8]
    /// The same with each double wrapped in an object.
    private(set) var marked: [UInt8] = []
    private(set) var keys: Int = 0
    private let allowComments: Bool
    private var offset: Int = 0

    init(_ text: [UInt8], allowComments: Bool) { (self.text, self.allowComments) = (text, allowComments) }

    mutating func run() throws {
        var (budget, depth, copied) = (ValueBudget(), 0, 0)
        while offset < text.count {
            let start = offset
            offset += 1
            switch Unicode.Scalar(text[start]) {
            case "\"":
                while offset < text.count, text[offset] != UInt8(ascii: "\"") {
                    offset += text[offset] == UInt8(ascii: "\\") ? 2 : 1
                }
                offset += 1
                budget.items += 1
            case "{", "[":
                depth += 1
                // Bytes are spelled as an object, so the text may be one level deeper than its value.
                try ValueBudget.checkDepth(depth - 1)
                try budget.countItems(1)
            case "}", "]": depth -= 1
            case ":":
                keys += 1
                budget.items -= 1
            case ",": try budget.countItems(0)
            case "/" where allowComments: blankComment(from: start)
            case "a"..."z":
                skip { (0x61...0x7A).contains($0) }
                budget.items += 1
            case "-", "0"..."9":
                budget.items += 1
                guard try isDouble(from: start) else { continue }
                marked += text[copied..<start] + "{\"\(Self.doubleMark)\":".utf8
                marked += try Self.readable(text[start..<offset]) + "}".utf8
                copied = offset
            default: continue
            }
        }
        try budget.countItems(0)
        marked += text[copied...]
    }

    private mutating func skip(while matches: (UInt8) -> Bool) {
        while offset < text.count, matches(text[offset]) { offset += 1 }
    }

    private mutating func isDouble(from start: Int) throws -> Bool {
        let isDigit: (UInt8) -> Bool = { $0 >= 0x30 && $0 <= 0x39 }
        skip(while: isDigit)
        let integerEnd = offset
        skip { isDigit($0) || ".eE+-".utf8.contains($0) }
        guard offset == integerEnd else { return true }
        guard offset - start < 19 || Int64(String(decoding: text[start..<offset], as: UTF8.self)) != nil else {
            throw AppKineticsError(
                .invalidArgument,
                "an integer does not fit 64 signed bits. Write it as a string, or add \".0\" for a double.")
        }
        return false
    }

    /// Foundation refuses some zeros that have an exponent, such as 0e1, so a zero is handed over without it.
    private static func readable(_ number: ArraySlice<UInt8>) throws -> ArraySlice<UInt8> {
        guard let exponent = number.firstIndex(where: "eE".utf8.contains),
            let value = Double(String(decoding: number, as: UTF8.self)), value == 0 || value.isInfinite
        else { return number }
        guard number[..<exponent].allSatisfy("-0.".utf8.contains) else {
            throw AppKineticsError(
                .invalidArgument, "a number is too large or too small for a double. Write it as a string.")
        }
        return number[..<exponent]
    }

    private mutating func blankComment(from start: Int) {
        guard offset < text.count else { return }
        if text[offset] == UInt8(ascii: "/") {
            skip { $0 != 0x0A && $0 != 0x0D }
        } else if text[offset] == UInt8(ascii: "*") {
            let closing = text.indices.dropFirst(start + 3).first {
                text[$0] == UInt8(ascii: "/") && text[$0 - 1] == UInt8(ascii: "*")
            }
            // An open comment is left for the parser to complain about.
            guard let closing else {
                offset = text.count
                return
            }
            offset = closing + 1
        } else {
            return
        }
        for index in start..<offset where text[index] != 0x0A { text[index] = 0x20 }
    }
}
