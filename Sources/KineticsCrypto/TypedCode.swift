import KineticsModel
import KineticsSystem

/// A random code that a person types, in groups of five characters worth five bits each.
package struct TypedCode: Sendable {
    /// Crockford's Base32, which leaves out the letters that look like digits.
    private static let alphabet: [Character] = Array("0123456789ABCDEFGHJKMNPQRSTVWXYZ")
    private static let lookalikes: [Character: Character] = ["O": "0", "I": "1", "L": "1"]

    /// Upper case, without dashes.
    package let canonical: String

    package init(groups: Int) { canonical = String(randomBytes(5 * groups).map { Self.alphabet[Int($0 & 31)] }) }

    /// Reads any case, with or without dashes and spaces. Nil where it cannot be such a code.
    package init?(_ typed: String, groups: Int) {
        let letters = typed.uppercased().unicodeScalars.filter {
            !($0.properties.isWhitespace || $0.properties.isDash || $0 == "\u{FEFF}")
        }
        canonical = String(String(letters).map { Self.lookalikes[$0] ?? $0 })
        guard canonical.count == 5 * groups, canonical.allSatisfy(Self.alphabet.contains) else { return nil }
    }

    package var formatted: String {
        stride(from: 0, to: canonical.count, by: 5).map { canonical.dropFirst($0).prefix(5) }.joined(separator: "-")
    }

    /// What is stored in the code's place. The code is random and long, so a fast hash is enough.
    package func hash(for purpose: String) throws -> [UInt8] {
        try Digest.hmac(Array(purpose.utf8), key: Secret(canonical.utf8))
    }
}
