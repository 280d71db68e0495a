import CRapidJSON
import KineticsModel

/// Reads JSON into a `Value` with RapidJSON. The text may be secret, so an error quotes one character or key at most.
///
/// Foundation's parser would not do: it reads 1.0 as an integer, rounds integers beyond 64 bits and drops repeated
/// keys, all silently, and on Linux it does not say where a mistake is.
package enum JSONReader {
    private static let generalAdvice: String = "Check the quotes, commas and brackets."

    /// `source` is the subject of error messages, such as "The parameters". Files that people write allow comments.
    /// The outer `envelopeDepth` levels do not count against the limit on nesting.
    package static func read(_ bytes: [UInt8], source: String, allowComments: Bool = false, envelopeDepth: Int = 0)
        throws -> Value
    {
        let text = Array(try TextDecoder.text(from: bytes, source: source).utf8)
        // RapidJSON ends a comment only at a line feed, and some editors end lines with a carriage return alone.
        let input = allowComments ? text.map { $0 == UInt8(ascii: "\r") ? UInt8(ascii: "\n") : $0 } : text
        var builder = JSONValueBuilder(envelopeDepth: envelopeDepth)
        let outcome = withUnsafeMutablePointer(to: &builder) {
            kinetics_parse_json(input, input.count, allowComments, receive, $0)
        }
        guard let fault = outcome.fault else { return builder.root }

        let (line, column) = place(of: outcome.offset, in: text)
        if let refusal = builder.refusal {
            guard let refusal = refusal as? AppKineticsError, refusal.code == .invalidArgument else { throw refusal }
            throw AppKineticsError(.invalidArgument, "\(source): at line \(line), \(refusal.message)")
        }
        let rest = String(decoding: text.dropFirst(outcome.offset).prefix(4), as: UTF8.self)
        guard let found = rest.unicodeScalars.first else {
            throw AppKineticsError(.invalidArgument, "\(source): not valid JSON (it ends too early). \(generalAdvice)")
        }
        let detail = explain(String(cString: fault), at: found, allowComments: allowComments)
        throw AppKineticsError(
            .invalidArgument, "\(source): not valid JSON at line \(line), column \(column). \(detail)")
    }

    /// The cause and the fix, given the parser's complaint and the character at which it stopped.
    private static func explain(_ fault: String, at found: Unicode.Scalar, allowComments: Bool) -> String {
        if found == "#", allowComments { return "Found #, which starts no comment. Start a comment with //." }
        if found == "#" || found == "/", !allowComments { return "Comments are not allowed here. Remove them." }
        let properties = found.properties
        let isInvisible = found.isControl || properties.isWhitespace || properties.isDefaultIgnorableCodePoint
        let digits = String(found.value, radix: 16, uppercase: true)
        let codePoint = "U+" + String(repeating: "0", count: max(0, 4 - digits.count)) + digits
        let name = properties.name.map { " (\($0.lowercased()))" } ?? ""
        var advice = generalAdvice
        if properties.isQuotationMark, found != "\"" { advice = "Put keys and text in straight double quotes." }
        if isInvisible, !found.isASCII { advice = "Remove it, or type a plain space in its place." }
        return "\(fault) Found \(isInvisible ? codePoint : String(found))\(name). \(advice)"
    }

    private static let receive: JSONTokenHandler = { context, token, text, length in
        let builder = context?.assumingMemoryBound(to: JSONValueBuilder.self)
        return builder?.pointee.accept(token, text: UnsafeRawBufferPointer(start: text, count: length)) ?? false
    }

    private static func place(of offset: Int, in text: [UInt8]) -> (line: Int, column: Int) {
        let before = text.prefix(offset)
        let lineStart = before.lastIndex(of: UInt8(ascii: "\n")).map { $0 + 1 } ?? 0
        let line = before.count { $0 == UInt8(ascii: "\n") } + 1
        return (line, String(decoding: before[lineStart...], as: UTF8.self).count + 1)
    }
}
