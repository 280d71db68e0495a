import FoundationEssentials
import KineticsCrypto
import KineticsModel
import KineticsSystem

/// The one place where a home's group key is kept.
package struct Keyring: Record, Equatable, Sendable {
    package static let magic: String = "AKKR"
    package static let changedMeanwhile: AppKineticsError = AppKineticsError(
        .notAllowed, "The keyring was changed, reset or restored meanwhile, so nothing was done. Try again.")
    /// A wrong recovery code costs one run of scrypt for each offered code, so there may be only a few.
    private static let mostOfferedCodes: Int = 4

    /// It is 1 when first stored and grows with each change, so that a writer can notice a change by another.
    package private(set) var generation: Int = 0
    package private(set) var password: Slot?
    package private(set) var recovery: Slot?
    /// Recovery codes that have been made, and that the user may or may not have seen. They work beside `recovery`.
    package private(set) var offeredRecovery: [Slot]?
    /// The key itself, under a no-password policy.
    private var unprotected: Data?

    /// The empty keyring, of generation zero.
    package init() {}

    package var isInRange: Bool {
        Self.countable.contains(Int64(generation)) && unprotected?.count ?? Secret.keySize == Secret.keySize
            && offeredRecovery?.count ?? 0 <= Self.mostOfferedCodes && password?.scrypt.isInRange ?? true
            && recoverySlots.allSatisfy(\.scrypt.isInRange)
    }

    package var recoverySlots: [Slot] { (recovery.map { [$0] } ?? []) + (offeredRecovery ?? []) }

    package var unprotectedKey: GroupKey? { unprotected.map { GroupKey(Secret($0)) } }

    /// Nil for a wrong code. It runs scrypt, so keep it off the loop.
    package func open(with code: TypedCode) throws -> GroupKey? {
        for slot in recoverySlots {
            if let key = try slot.open(with: code.canonical) { return key }
        }
        return nil
    }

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
        recoverable(through: try Slot(groupKey, passphrase: code.canonical))
    }

    /// The next generation, which this code opens as well as the earlier ones.
    package func offering(_ code: TypedCode, for groupKey: GroupKey) throws -> Keyring {
        var next = self
        next.generation += 1
        let offers = try (offeredRecovery ?? []) + [Slot(groupKey, passphrase: code.canonical)]
        next.offeredRecovery = offers.suffix(Self.mostOfferedCodes)
        return next
    }

    /// The salt, which tells the latest offer from all others and is no secret.
    package var latestOffer: Data? { offeredRecovery?.last?.salt }

    /// The next generation, which only that offer's code opens. Nil where there is no such offer any more.
    package func confirming(_ offer: Data) -> Keyring? {
        offeredRecovery?.first { $0.salt == offer }.map(recoverable(through:))
    }

    private func recoverable(through slot: Slot) -> Keyring {
        var next = self
        next.generation += 1
        next.recovery = slot
        next.offeredRecovery = nil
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
