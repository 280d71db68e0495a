import FoundationEssentials
import KineticsContainer
import KineticsCrypto
import KineticsModel
import KineticsProtocol
import KineticsSystem

// The lock state is internal to the broker, and only a debug build lays that open.
#if DEBUG
    @testable import KineticsBroker
#endif

extension Probe {
    private static let passphrase: String = "open sesame"
    private static let fixedSecret: Secret = Secret(Array(1...32))

    static func records(in folder: String) throws -> [Probe] {
        var probes = try keyrings() + containerKeys(in: folder)
        #if DEBUG
            probes += try lockStates()
        #endif
        return probes
    }

    /// One probe edits the stored bytes. The other puts a right hash behind anything, as the hash does not
    /// authenticate. `use` does with the record what the product would, and returns whether it was accepted.
    private static func record(_ name: String, _ sound: [UInt8], use: @escaping ([UInt8]) throws -> Bool) -> [Probe] {
        let edited = Probe(name: "edited " + name, seeds: Edit.harmless) { script in
            let bytes = Edit.apply(script, to: sound)
            let isAccepted = try use(bytes)
            try demand(isAccepted == (bytes == sound), "a \(name) is accepted if unchanged, and never otherwise")
            return isAccepted
        }
        return [edited, Probe(name: "forged " + name, seeds: [sound.dropLast(32)]) { try use($0 + Digest.sha256($0)) }]
    }

    private static func keyrings() throws -> [Probe] {
        let cost: Value = ["n": 4, "r": 1, "p": 1]
        let salt: [UInt8] = Array(1...16)
        let wrapped = try cost.decode(Scrypt.self).key(from: Secret(passphrase.utf8), salt: salt).wrap(
            fixedSecret, bound: Array("AppKinetics group key".utf8))
        let slot: Value = ["scrypt": cost, "salt": .bytes(Data(salt)), "wrapped": .bytes(Data(wrapped))]
        let fields: Value = [
            "generation": .integer(1 << 40), "password": slot, "recovery": slot, "unprotected": .bytes(Data(1...32)),
        ]
        return record("keyring", try fields.decode(Keyring.self).stored()) { bytes in
            guard let keyring = try unlessRefused({ try Keyring(stored: bytes, source: "The input") }) else {
                return false
            }
            _ = try keyring.unprotectedKey?.unlockSecret(for: "a.b")
            let next = try keyring.protecting(GroupKey(fixedSecret), password: nil)
            try demand(next.generation > keyring.generation, "a keyring can be changed")
            for slot in [keyring.password, keyring.recovery].compactMap({ $0 }) { try check(slot) }
            return true
        }
    }

    private static func check(_ slot: Keyring.Slot) throws {
        let cost = try (Value(encoding: slot)["scrypt"] ?? .null).decode(Scrypt.self)
        let bytesMixed = [cost.n, cost.r, cost.p].reduce(128.0) { $0 * Double($1) }
        try demand(bytesMixed <= Double(1 << 30), "scrypt's memory and time are bounded")
        // A cost that is allowed may still take seconds.
        guard bytesMixed <= Double(1 << 18), let opened = try slot.open(with: passphrase) else { return }
        try demand(
            opened.unlockSecret(for: "a.b").bytes == GroupKey(fixedSecret).unlockSecret(for: "a.b").bytes,
            "a slot gives its own key or none")
    }

    private static func containerKeys(in folder: String) throws -> [Probe] {
        let container = Container(bundleID: "a.b", in: try Home(root: folder))
        _ = try container.establish(with: fixedSecret, brokerKey: Data(1...32))
        let identityPath = container.folder + "/identity"
        let keyPath = container.folder + "/key"
        // A fixed key, so that what an earlier run put in the corpus opens to the same.
        let slot: Value = ["wrapped": .bytes(Data(try fixedSecret.wrap(fixedSecret, bound: Array("a.b".utf8))))]
        let content = try Array("AKKY\u{1}".utf8) + CBORWriter.encode(slot)
        let channelKey = try ContainerKey(secret: fixedSecret).channelKey.publicKey

        let identities = record("identity", try Files.read(identityPath, limit: 4096)) { bytes in
            let identity = try unlessRefused { try Container.Identity(stored: bytes, source: "The input") }
            return try identity?.keyPair != nil
        }
        let keys = record("key", try content + Digest.sha256(content)) { bytes in
            try Files.replace(keyPath, with: bytes)
            guard let key = try unlessRefused({ try container.open(with: fixedSecret) }) else { return false }
            try demand(key.channelKey.publicKey == channelKey, "a container gives its own key or none")
            return true
        }
        return identities + keys
    }

    #if DEBUG
        private static func lockStates() throws -> [Probe] {
            var sound = LockState(epoch: 1 << 40, wrongPasswords: 0)
            sound.unlocked(at: 1 << 40)
            sound.raiseCount(to: 1 << 40)
            sound.attemptBegan(RandomID())
            return record("lock state", try sound.stored()) { bytes in
                guard var state = try unlessRefused({ try LockState(stored: bytes, source: "The input") }) else {
                    return false
                }
                try demand(state.idleDeadline(after: .seconds(1800)) ?? 1 > 0, "the idle time ends after the boot")
                state.attemptBegan(RandomID())
                try demand(state.wrongPasswords > 0, "a wrong password counts")
                return true
            }
        }
    #endif
}
