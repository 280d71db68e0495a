import KineticsModel

/// Reads text as editors and shells save it: UTF-8, UTF-16 or UTF-32, with or without a byte order mark.
package enum TextDecoder {
    /// UTF-8 with no mark. It is not checked where it was UTF-8 already. Nil for broken UTF-16 or UTF-32.
    package static func utf8(from bytes: [UInt8]) -> [UInt8]? {
        if bytes.starts(with: [0xEF, 0xBB, 0xBF]) { return Array(bytes.dropFirst(3)) }
        // Without a mark, the zero bytes of a first ASCII character give the encoding away.
        let zeros = bytes.prefix(4).map { $0 == 0 }
        let text: String?
        if bytes.starts(with: [0xFF, 0xFE, 0, 0]) || zeros == [false, true, true, true] {
            text = decode(bytes, as: UTF32.self, bigEndian: false)
        } else if zeros.starts(with: [true, true]) {
            text = decode(bytes, as: UTF32.self, bigEndian: true)
        } else if bytes.starts(with: [0xFF, 0xFE]) || zeros.starts(with: [false, true]) {
            text = decode(bytes, as: UTF16.self, bigEndian: false)
        } else if bytes.starts(with: [0xFE, 0xFF]) || zeros.starts(with: [true, false]) {
            text = decode(bytes, as: UTF16.self, bigEndian: true)
        } else {
            return bytes
        }
        return text.map { Array($0.utf8.dropFirst($0.unicodeScalars.first == "\u{FEFF}" ? 3 : 0)) }
    }

    /// `source` is the subject of the error message.
    package static func text(from bytes: [UInt8], source: String) throws -> String {
        guard let text = utf8(from: bytes).flatMap({ String(validating: $0, as: UTF8.self) }) else {
            throw AppKineticsError(.invalidArgument, "\(source): not UTF-8 or UTF-16 text. Save it as UTF-8.")
        }
        return text
    }

    private static func decode<Encoding: Unicode.Encoding>(
        _ bytes: [UInt8], as encoding: Encoding.Type, bigEndian: Bool
    ) -> String? {
        let width = MemoryLayout<Encoding.CodeUnit>.size
        guard bytes.count.isMultiple(of: width) else { return nil }
        let units = bytes.withUnsafeBytes { raw in
            stride(from: 0, to: raw.count, by: width).map { offset in
                let unit = raw.loadUnaligned(fromByteOffset: offset, as: Encoding.CodeUnit.self)
                return bigEndian ? unit.bigEndian : unit.littleEndian
            }
        }
        return String(validating: units, as: encoding)
    }
}
