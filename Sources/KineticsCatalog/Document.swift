import FoundationEssentials
import KineticsModel
import KineticsProtocol

/// Reads files that people write, however their editor saved them.
package enum Document {
    /// JSON, with comments and trailing commas allowed.
    package static func json(_ bytes: [UInt8], source: String) throws -> Value {
        try JSONReader.read(Array(text(bytes, source: source).utf8), source: source, allowComments: true)
    }

    /// Text that is not Unicode comes from Windows editors, whose default it is.
    package static func text(_ bytes: [UInt8], source: String) throws -> String {
        guard let utf8 = TextDecoder.utf8(from: bytes), !utf8.contains(0),
            let text = String(validating: utf8, as: UTF8.self) ?? String(bytes: utf8, encoding: .windowsCP1252)
                ?? String(bytes: utf8, encoding: .isoLatin1)
        else { throw AppKineticsError(.invalidArgument, "\(source): not a text file. Save it as UTF-8.") }
        guard !text.trimmed.isEmpty else { throw AppKineticsError(.invalidArgument, "\(source): the file is empty.") }
        // DOS tools end a file with Ctrl-Z.
        return text.unicodeScalars.last == "\u{1A}" ? String(text.unicodeScalars.dropLast()) : text
    }

    /// XML as UTF-8, with its declaration blanked: that may name the encoding it no longer has, or stand after spaces.
    package static func xml(_ text: String) -> [UInt8] {
        var bytes = Array(text.utf8)
        guard let start = bytes.firstRange(of: "<?xml ".utf8),
            let end = bytes[start.upperBound...].firstRange(of: "?>".utf8),
            bytes[..<start.lowerBound].allSatisfy({ $0 <= 0x20 })
                || bytes[..<start.lowerBound].firstRange(of: "-->".utf8) != nil
                    && bytes[..<start.lowerBound].firstRange(of: "</".utf8) == nil
        else { return bytes }
        for index in start.lowerBound..<end.upperBound where bytes[index] != 0x0A { bytes[index] = 0x20 }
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
