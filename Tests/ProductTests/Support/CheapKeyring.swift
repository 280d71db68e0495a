import Foundation
import KineticsContainer
import KineticsCrypto
import KineticsModel
import KineticsProtocol
import KineticsSystem
import TestSupport

extension Keyring {
    private static let cost: Value = ["n": 2, "r": 1, "p": 1]

    /// The same as it opens under `quick-scrypt.c`, for one that was written under that.
    var underQuickScrypt: Keyring {
        get throws { try Value(encoding: self).replacing("scrypt", with: Self.cost).decode(Keyring.self) }
    }

    /// A keyring names its own scrypt cost, so with this one only a new password or code takes time.
    static func cheap(_ groupKey: Secret, password: String, recoveryCode: TypedCode? = nil) throws -> Keyring {
        func slot(for passphrase: String) throws -> Value {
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

extension Value {
    /// The same with another value under this key, at any depth.
    func replacing(_ key: String, with replacement: Value) -> Value {
        if let array { return .array(array.map { $0.replacing(key, with: replacement) }) }
        guard var fields = dictionary?.mapValues({ $0.replacing(key, with: replacement) }) else { return self }
        if fields[key] != nil { fields[key] = replacement }
        return .dictionary(fields)
    }
}

extension World {
    /// Builds `quick-scrypt.c` in a folder, and returns the variables that load it.
    func buildQuickScrypt(in folder: String) throws -> [String: String?] {
        let library = folder + "/quick-scrypt.so"
        try shell("cc -shared -fPIC -o \(library.shellWord) \(Checkout.root)/Tests/Programs/Preloads/quick-scrypt.c")
        return ["LD_PRELOAD": library]
    }

    /// Writes both copies of the home's keyring.
    func store(_ keyring: Keyring) throws {
        try Files.makeFolder(home.data)
        for path in home.keyrings { try keyring.write(to: path) }
    }
}
