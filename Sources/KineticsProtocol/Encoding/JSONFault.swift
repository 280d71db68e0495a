/// Finds where JSON that Foundation has refused goes wrong, which on Linux Foundation does not say.
enum JSONFault {
    private enum Expectation { case value, key, colon, separator }

    /// A phrase such as " at line 2, column 7", or nothing where the tokens are in order.
    static func describe(_ text: [UInt8]) -> String {
        guard let offset = firstMisplacedToken(in: text) else { return "" }
        guard offset < text.count else { return " (it ends too early)" }
        let lines = text[..<offset].split(separator: 0x0A, omittingEmptySubsequences: false)
        return " at line \(lines.count), column \(String(decoding: lines[lines.count - 1], as: UTF8.self).count + 1)"
    }

    private static func firstMisplacedToken(in text: [UInt8]) -> Int? {
        var (open, expected, offset): ([Unicode.Scalar], Expectation, Int) = ([], .value, 0)
        while offset < text.count {
            let start = offset
            offset += 1
            switch (Unicode.Scalar(text[start]), expected) {
            case (" ", _), ("\t", _), ("\n", _), ("\r", _): continue
            case ("{", .value), ("[", .value):
                open.append(Unicode.Scalar(text[start]))
                expected = open.last == "{" ? .key : .value
            case ("}", .key) where open.last == "{", ("}", .separator) where open.last == "{",
                ("]", _) where open.last == "[":
                open.removeLast()
                expected = .separator
            case (":", .colon): expected = .value
            case (",", .separator) where !open.isEmpty: expected = open.last == "{" ? .key : .value
            case ("\"", .key), ("\"", .value):
                while offset < text.count, text[offset] != UInt8(ascii: "\"") {
                    guard text[offset] >= 0x20 else { return offset }
                    guard
                        text[offset] != UInt8(ascii: "\\")
                            || text.dropFirst(offset + 1).prefix(1).allSatisfy(#""\/bfnrtu"#.utf8.contains)
                    else { return offset }
                    offset += text[offset] == UInt8(ascii: "\\") ? 2 : 1
                }
                guard offset < text.count else { return text.count }
                offset += 1
                expected = expected == .key ? .colon : .separator
            case (_, .value):
                while offset < text.count, !" \t\r\n,]}".utf8.contains(text[offset]) { offset += 1 }
                let word = String(decoding: text[start..<offset], as: UTF8.self)
                guard ["true", "false", "null"].contains(word) || (word.last?.isNumber == true && Double(word) != nil)
                else { return start }
                expected = .separator
            default: return start
            }
        }
        return open.isEmpty && expected == .separator ? nil : text.count
    }
}
