import CRapidJSON
import KineticsModel

/// Reads JSON into a `Value` with RapidJSON. Errors give the place but never quote the text, which may be secret.
///
/// Foundation's parser would not do: it reads 1.0 as an integer, rounds integers beyond 64 bits and drops repeated
/// keys, all silently, and on Linux it does not say where a mistake is.
package enum JSONReader {
    /// `source` is the subject of error messages, such as "The parameters". Files that people write allow comments.
    package static func read(_ bytes: [UInt8], source: String, allowComments: Bool = false) throws -> Value {
        let text = Array(try TextDecoder.text(from: bytes, source: source).utf8)
        // RapidJSON ends a comment only at a line feed, and some editors end lines with a carriage return alone.
        let input = allowComments ? text.map { $0 == UInt8(ascii: "\r") ? UInt8(ascii: "\n") : $0 } : text
        var builder = JSONValueBuilder()
        let outcome = withUnsafeMutablePointer(to: &builder) {
            kinetics_parse_json(input, input.count, allowComments, receive, $0)
        }
        guard let fault = outcome.fault else { return builder.root }

        let (line, column) = place(of: outcome.offset, in: text)
        if let refusal = builder.refusal {
            guard let refusal = refusal as? AppKineticsError, refusal.code == .invalidArgument else { throw refusal }
            throw AppKineticsError(.invalidArgument, "\(source): at line \(line), \(refusal.message)")
        }
        if !allowComments, text.dropFirst(outcome.offset).first == UInt8(ascii: "/") {
            throw AppKineticsError(
                .invalidArgument,
                "\(source): not valid JSON at line \(line), column \(column). Comments are not allowed here. Remove them."
            )
        }
        let detail =
            outcome.offset < text.count
            ? "at line \(line), column \(column). \(String(cString: fault))" : "(it ends too early)."
        throw AppKineticsError(
            .invalidArgument, "\(source): not valid JSON \(detail) Check the quotes, commas and brackets.")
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
