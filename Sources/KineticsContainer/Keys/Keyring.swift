import FoundationEssentials
import KineticsCrypto
import KineticsModel
import KineticsSystem

/// The one place where a home's group key is kept.
package struct Keyring: Record, Equatable, Sendable {
    package static let magic: String = "AKKR"

    /// Counts changes from one, for compare-and-swap.
    package private(set) var generation: Int = 0
    package private(set) var password: Slot?
    package private(set) var recovery: Slot?
    /// The key itself, under a no-password policy.
    private var unprotected: Data?

    /// What there is before the first generation.
    package init() {}

    package var isInRange: Bool {
        Self.countable.contains(Int64(generation)) && unprotected?.count ?? Secret.keySize == Secret.keySize
            && [password, recovery].allSatisfy { $0?.scrypt.isInRange ?? true }
    }

    package var unprotectedKey: GroupKey? { unprotected.map { GroupKey(Secret($0)) } }

    /// The next generation, with this password or with none.
    package func protecting(_ groupKey: GroupKey, password: String?) throws -> Keyring {
        var next = self
        next.generation += 1
        next.password = try password.map { try Slot(groupKey, passphrase: $0) }
        next.unprotected = password == nil ? Data(groupKey.secret.bytes) : nil
        return next
    }

    /// The next generation, which this code opens in place of any earlier one.
    package func recoverable(_ groupKey: GroupKey, by code: TypedCode) throws -> Keyring {
        var next = self
        next.generation += 1
        next.recovery = try Slot(groupKey, passphrase: code.canonical)
        return next
    }
}

/// The key from which every container's unlock secret comes.
package struct GroupKey: Sendable {
    let secret: Secret

    package init(_ secret: Secret = .random()) { self.secret = secret }

    package func unlockSecret(for bundleID: String) throws -> Secret {
        try secret.derive("AppKinetics unlock " + bundleID)
    }
}
