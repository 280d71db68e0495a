import FoundationEssentials
import KineticsModel
import KineticsProtocol

/// Reads files that people write, however their editor saved them.
package enum Document {
    /// JSON, with comments and trailing commas allowed.
    package static func json(_ bytes: [UInt8], source: String) throws -> Value {
        try JSONReader.read(Array(text(bytes, source: source).utf8), source: source, allowComments: true)
    }

    /// Text that is not Unicode is read as Windows-1252, which is the default of Windows editors.
    package static func text(_ bytes: [UInt8], source: String) throws -> String {
        let decoded = (try? TextDecoder.text(from: bytes, source: source)) ?? windowsText(bytes)
        guard let text = decoded, !text.utf8.contains(0) else {
            throw AppKineticsError(.invalidArgument, "\(source): not a text file. Save it as UTF-8.")
        }
        guard !text.trimmed.isEmpty else { throw AppKineticsError(.invalidArgument, "\(source): the file is empty.") }
        // DOS tools end a file with Ctrl-Z.
        return text.unicodeScalars.last == "\u{1A}" ? String(text.unicodeScalars.dropLast()) : text
    }

    /// An editor that changes a file's encoding may leave the UTF-8 byte order mark behind. Latin-1 covers the five
    /// bytes that Windows-1252 does not assign.
    private static func windowsText(_ bytes: [UInt8]) -> String? {
        let unmarked = bytes.trimmingPrefix("\u{FEFF}".utf8)
        return String(bytes: unmarked, encoding: .windowsCP1252) ?? String(bytes: unmarked, encoding: .isoLatin1)
    }

    /// XML as UTF-8, with spaces in place of its declaration. Parsers would refuse a declaration that follows white
    /// space or a licence comment, and would obey one that names the encoding that the file had before it was decoded.
    static func xml(_ text: String) -> [UInt8] {
        var bytes = Array(text.utf8)
        guard let start = bytes.firstRange(of: "<?xml ".utf8),
            let end = bytes[start.upperBound...].firstRange(of: "?>".utf8)
        else { return bytes }
        let before = bytes.prefix(start.lowerBound)
        let followsSpace = before.allSatisfy { $0 <= UInt8(ascii: " ") }
        let followsComment = before.firstRange(of: "-->".utf8) != nil && before.firstRange(of: "</".utf8) == nil
        guard followsSpace || followsComment else { return bytes }
        for index in start.lowerBound..<end.upperBound where bytes[index] != UInt8(ascii: "\n") {
            bytes[index] = UInt8(ascii: " ")
        }
        return bytes
    }

    /// Puts the file's name before whatever `read` complains of.
    package static func reading<Result>(_ source: String, _ read: () throws -> Result) throws -> Result {
        do {
            return try read()
        } catch let error as AppKineticsError where !error.message.hasPrefix(source) {
            throw AppKineticsError(error.code, "\(source): \(error.message)")
        }
    }
}
