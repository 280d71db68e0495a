import FoundationEssentials
import KineticsCrypto
import KineticsSystem

extension Keyring {
    /// The group key, wrapped under something that a person knows.
    package struct Slot: Codable, Equatable, Sendable {
        let scrypt: Scrypt
        let salt: Data
        let wrapped: Data

        package init(_ groupKey: GroupKey, passphrase: String) throws {
            (scrypt, salt) = (.standard, Data(randomBytes(16)))
            wrapped = Data(
                try scrypt.key(from: Secret(passphrase.nativeBytes), salt: Array(salt)).wrap(
                    groupKey.secret, bound: Self.label))
        }

        /// Nil for a wrong passphrase. It runs scrypt, so keep it off the loop.
        package func open(with passphrase: String) throws -> GroupKey? {
            try scrypt.key(from: Secret(passphrase.nativeBytes), salt: Array(salt)).unwrap(wrapped, bound: Self.label)
                .map(GroupKey.init)
        }

        private static let label: [UInt8] = Array("AppKinetics group key".utf8)
    }
}
