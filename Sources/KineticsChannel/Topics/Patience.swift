import KineticsProtocol
import KineticsSystem

/// How much longer a publisher will wait for one subscriber. Waiting spends it and time restores it, so a subscriber
/// that is slow for good costs its publisher a twentieth of its time.
struct Patience {
    private static let full: Int64 = Limits.subscriberPatience.nanoseconds
    private static let recoveryRatio: Int64 = 20

    private var balance: Int64 = Patience.full
    private var balancedAt: Instant

    init(at now: Instant) { balancedAt = now }

    /// In nanoseconds. A launch that failed slowly leaves it below zero.
    func left(at now: Instant) -> Int64 {
        min(Self.full, balance + (now.nanoseconds - balancedAt.nanoseconds) / Self.recoveryRatio)
    }

    mutating func spend(_ nanoseconds: Int64, at now: Instant) {
        balance = left(at: now) - max(0, nanoseconds)
        balancedAt = now
    }

    mutating func forgiveDebt(at now: Instant) {
        balance = max(0, left(at: now))
        balancedAt = now
    }
}

/// The least patience that any subscriber of one app has left. A new one starts with that, so that an app gains nothing
/// by subscribing afresh.
final class LeastPatience {
    private(set) var patience: Patience

    init(at now: Instant) { patience = Patience(at: now) }

    func note(_ other: Patience, at now: Instant) {
        if other.left(at: now) < patience.left(at: now) { patience = other }
    }
}
