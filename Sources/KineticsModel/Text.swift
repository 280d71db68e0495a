extension Unicode.Scalar {
    /// Whether a terminal would act on this rather than show it, reordering of text included.
    package var isControl: Bool {
        switch value {
        case 0..<0x20, 0x7F...0x9F, 0x2028...0x202E, 0x2066...0x2069: true
        default: false
        }
    }

    /// A control character in JSON's spelling.
    var escaped: String {
        switch self {
        case "\n": return "\\n"
        case "\r": return "\\r"
        case "\t": return "\\t"
        default:
            let digits = String(value, radix: 16)
            return "\\u" + String(repeating: "0", count: 4 - digits.count) + digits
        }
    }
}

extension String {
    /// The text with its control characters escaped, for one line of a terminal or a log.
    package var printable: String {
        guard unicodeScalars.contains(where: { $0.isControl }) else { return self }
        return unicodeScalars.reduce(into: "") { text, scalar in
            if scalar.isControl { text += scalar.escaped } else { text.unicodeScalars.append(scalar) }
        }
    }

    /// The text as an error message quotes it: escaped, and cut short.
    package var quoted: String {
        let limit = 300
        let head = utf8.count <= limit ? self : String(String.UnicodeScalarView(unicodeScalars.prefix(limit)))
        return "\"\(head.printable)\(head.utf8.count < utf8.count ? "..." : "")\""
    }

    /// The text without white space at either end.
    package var trimmed: String {
        let rest = drop(while: \.isWhitespace)
        return rest.lastIndex { !$0.isWhitespace }.map { String(rest[...$0]) } ?? ""
    }

    /// The first line that is not empty. That of an error's message is its cause, without the fix.
    package var firstLine: String? { fields(separatedBy: "\n").first }

    /// Splits at an ASCII character, even where a combining mark follows it.
    package func fields(separatedBy separator: Unicode.Scalar, keepingEmpty: Bool = false) -> [String] {
        unicodeScalars.split(separator: separator, omittingEmptySubsequences: !keepingEmpty).map { String($0) }
    }

    /// The candidate that this is most likely a mistyping of.
    package func nearest(among candidates: some Sequence<String>) -> String? {
        let typed = Array(lowercased().utf8.prefix(256))
        let scored = candidates.map { (distance: editDistance(typed, Array($0.lowercased().utf8)), name: $0) }
        return scored.filter { $0.distance <= Swift.min(3, typed.count / 3 + 1) }.min(by: <)?.name
    }
}

private func editDistance(_ first: [UInt8], _ second: [UInt8]) -> Int {
    var row = Array(0...second.count)
    for (index, byte) in first.enumerated() {
        var next = [index + 1]
        for (column, other) in second.enumerated() {
            next.append(min(row[column] + (byte == other ? 0 : 1), row[column + 1] + 1, next[column] + 1))
        }
        row = next
    }
    return row[second.count]
}

extension Sequence<UInt8> {
    /// Lower-case hexadecimal.
    package var hex: String {
        let digits = Array("0123456789abcdef".utf8)
        return String(decoding: flatMap { [digits[Int($0 >> 4)], digits[Int($0 & 15)]] }, as: UTF8.self)
    }
}

extension [UInt8] {
    package init?(hex: String) {
        let digits = hex.compactMap { $0.isASCII ? $0.hexDigitValue : nil }
        guard digits.count == hex.count, digits.count.isMultiple(of: 2) else { return nil }
        self = stride(from: 0, to: digits.count, by: 2).map { UInt8(digits[$0] << 4 | digits[$0 + 1]) }
    }
}
