import KineticsContainer
import KineticsSystem
import KineticsWire

/// The idle lock and the wrong-password count, as decisions only. Times are on the boot clock.
///
/// It is kept in the volatile folder, so it survives a restart of the broker but not one of the machine.
struct LockState: Record, Equatable {
    static let magic: String = "AKLS"

    /// Changes with every lock. A group key that was obtained in another epoch must be erased.
    private(set) var epoch: Int
    private(set) var isIdleLocked: Bool = true
    private(set) var lockedAt: Int64 = 0
    private(set) var lastPasswordEntry: Int64?
    /// Attempts that have begun and not succeeded.
    private(set) var wrongPasswords: Int
    private var lastActivity: Int64 = 0
    /// As policy had it when it was last looked at.
    var requiresPassword: Bool = true
    private(set) var lastAttempt: RandomID?

    init(epoch: Int, wrongPasswords: Int) { (self.epoch, self.wrongPasswords) = (epoch, wrongPasswords) }

    var isInRange: Bool {
        [Int64(wrongPasswords), lockedAt, lastActivity, lastPasswordEntry ?? 0].allSatisfy(Self.countable.contains)
    }

    func idleDeadline(after timeout: Duration?) -> Int64? {
        isIdleLocked ? nil : timeout.map { lastActivity + $0.nanoseconds }
    }

    /// It is counted before it is tried, so that killing whoever tries it gains nothing.
    mutating func attemptBegan(_ attempt: RandomID) { (wrongPasswords, lastAttempt) = (wrongPasswords + 1, attempt) }

    mutating func raiseCount(to count: Int) { wrongPasswords = max(wrongPasswords, count) }

    mutating func forgiveAttempts() { wrongPasswords = 0 }

    mutating func unlocked(at now: Int64) {
        (isIdleLocked, wrongPasswords, lastActivity, lastPasswordEntry) = (false, 0, now, now)
    }

    /// Activity keeps the home unlocked, and never unlocks it.
    mutating func noteActivity(at now: Int64) {
        if !isIdleLocked { lastActivity = now }
    }

    mutating func lock(at now: Int64) {
        if !isIdleLocked { lockedAt = now }
        isIdleLocked = true
        epoch &+= 1
    }
}
