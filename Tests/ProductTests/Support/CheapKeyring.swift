import Foundation
import KineticsContainer
import KineticsCrypto
import KineticsModel
import KineticsSystem

extension Keyring {
    /// A keyring names its own scrypt cost, so with this one only a new password or code takes time.
    static func cheap(_ groupKey: Secret, password: String, recoveryCode: TypedCode? = nil) throws -> Keyring {
        func slot(for passphrase: String) throws -> Value {
            let cost: Value = ["n": 2, "r": 1, "p": 1]
            let salt = randomBytes(16)
            let wrapped = try cost.decode(Scrypt.self).key(from: Secret(passphrase.nativeBytes), salt: salt).wrap(
                groupKey, bound: Array("AppKinetics group key".utf8))
            return ["scrypt": cost, "salt": .bytes(Data(salt)), "wrapped": .bytes(Data(wrapped))]
        }
        var fields: [String: Value] = ["generation": 1, "password": try slot(for: password)]
        fields["recovery"] = try recoveryCode.map { try slot(for: $0.canonical) }
        return try Value.dictionary(fields).decode(Keyring.self)
    }
}

extension World {
    /// Writes both copies of the home's keyring.
    func store(_ keyring: Keyring) throws {
        try Files.makeFolder(home.data)
        for path in home.keyrings { try keyring.write(to: path) }
    }
}
