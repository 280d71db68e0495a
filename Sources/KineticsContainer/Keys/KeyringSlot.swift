import FoundationEssentials
import KineticsCrypto
import KineticsSystem

extension Keyring {
    /// The group key, wrapped under something that a person knows.
    ///
    /// Keyboards encode accents in different ways. Release 0.1.0 knows only the bytes as they were typed, so those are
    /// what `wrapped` is made from, and opening tries the canonical forms as well.
    package struct Slot: Codable, Equatable, Sendable {
        let scrypt: Scrypt
        let salt: Data
        let wrapped: Data
        /// The key under the composed form. It is there only if what was typed is in neither canonical form, since
        /// nothing could derive those bytes from another spelling.
        let wrappedComposed: Data?

        package init(_ groupKey: GroupKey, passphrase: String) throws {
            let salt = randomBytes(16)
            func wrap(under spelling: [UInt8]) throws -> Data {
                let key = try Scrypt.standard.key(from: Secret(spelling), salt: salt)
                return Data(try key.wrap(groupKey.secret, bound: Self.label))
            }
            let typed = passphrase.nativeBytes
            let composed = passphrase.composed.nativeBytes
            let isCanonical = typed == composed || typed == passphrase.decomposed.nativeBytes
            self.scrypt = .standard
            self.salt = Data(salt)
            wrapped = try wrap(under: typed)
            wrappedComposed = isCanonical ? nil : try wrap(under: composed)
        }

        /// Nil for a wrong passphrase. It runs scrypt up to three times, so keep it off the loop.
        package func open(with passphrase: String) throws -> GroupKey? {
            for spelling in Self.spellings(of: passphrase) {
                let key = try scrypt.key(from: Secret(spelling), salt: Array(salt))
                for case let candidate? in [wrapped, wrappedComposed] {
                    if let secret = try key.unwrap(candidate, bound: Self.label) { return GroupKey(secret) }
                }
            }
            return nil
        }

        /// The bytes as typed, and then those of each canonical form that differs.
        private static func spellings(of passphrase: String) -> [[UInt8]] {
            var spellings: [[UInt8]] = []
            for form in [passphrase, passphrase.composed, passphrase.decomposed] {
                if !spellings.contains(form.nativeBytes) { spellings.append(form.nativeBytes) }
            }
            return spellings
        }

        private static let label: [UInt8] = Array("AppKinetics group key".utf8)
    }
}
