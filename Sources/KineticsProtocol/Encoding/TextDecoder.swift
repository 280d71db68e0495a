import CRapidJSON
import FoundationEssentials
import KineticsModel

/// Reads text as editors and shells save it: UTF-8, UTF-16 or UTF-32, with or without a byte order mark.
package enum TextDecoder {
    /// `source` is the subject of the error message.
    package static func text(from bytes: [UInt8], source: String) throws -> String {
        let form = kinetics_unicode_form(bytes, bytes.count)
        // Foundation would silently drop a last code unit that is cut short.
        guard bytes.count.isMultiple(of: form.unitSize), let text = String(bytes: bytes, encoding: form.encoding) else {
            throw AppKineticsError(.invalidArgument, "\(source): not UTF-8 or UTF-16 text. Save it as UTF-8.")
        }
        guard text.unicodeScalars.first == "\u{FEFF}" else { return text }
        return String(Substring(text.unicodeScalars.drop { $0 == "\u{FEFF}" }))
    }
}

extension UnicodeForm {
    fileprivate var unitSize: Int {
        switch self {
        case .utf8: 1
        case .utf16LittleEndian, .utf16BigEndian: 2
        case .utf32LittleEndian, .utf32BigEndian: 4
        }
    }

    fileprivate var encoding: String.Encoding {
        switch self {
        case .utf8: .utf8
        case .utf16LittleEndian: .utf16LittleEndian
        case .utf16BigEndian: .utf16BigEndian
        case .utf32LittleEndian: .utf32LittleEndian
        case .utf32BigEndian: .utf32BigEndian
        }
    }
}
