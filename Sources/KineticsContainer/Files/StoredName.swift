import FoundationEssentials
import KineticsCrypto

/// How a sealed name is spelt on disk. One that would be too long is stored as a hash, with a file beside it.
enum StoredName {
    static let hashedPrefix: String = "="
    static let nameFilePrefix: String = ".name"
    /// Names are padded to a multiple of this before they are sealed.
    static let padding: Int = 32

    /// Whether an entry has the form of a stored name. It needs no key.
    static func isWellFormed(_ stored: String) -> Bool {
        if stored.hasPrefix(hashedPrefix) { return bytes(base64: String(stored.dropFirst())).count == 32 }
        let sealedSize = bytes(base64: stored).count
        return sealedSize > padding && sealedSize % padding == Cipher.tagSize
    }

    /// Whether an entry was put among the ciphertext by something else, such as a sync tool. Hidden ones do not count.
    static func isStray(_ stored: String) -> Bool {
        !stored.hasPrefix(".") && stored != "lost+found" && !isWellFormed(stored)
    }

    /// Base64 in the alphabet for URLs and file names, without padding.
    static func base64(_ bytes: [UInt8]) -> String {
        let characters = Data(bytes).base64EncodedString().compactMap { character -> Character? in
            switch character {
            case "+": "-"
            case "/": "_"
            case "=": nil
            default: character
            }
        }
        return String(characters)
    }

    /// Empty where the text is not Base64.
    static func bytes(base64 text: String) -> [UInt8] {
        let characters = text.map { character -> Character in
            switch character {
            case "-": "+"
            case "_": "/"
            default: character
            }
        }
        let standard = String(characters)
        return Array(
            Data(base64Encoded: standard + String(repeating: "=", count: (4 - standard.count % 4) % 4)) ?? Data())
    }
}
