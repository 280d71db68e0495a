import KineticsContainer
import KineticsProtocol
import KineticsSystem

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
    /// How many of them each app has supplied. Records of release 0.1.0 have none.
    private var wrongPasswordsByApp: [String: Int]?
    private var lastActivity: Int64 = 0
    /// As policy had it when it was last looked at.
    var requiresPassword: Bool = true
    private(set) var lastAttempt: RandomID?

    init(epoch: Int, wrongPasswords: Int) {
        self.epoch = epoch
        self.wrongPasswords = wrongPasswords
    }

    var isInRange: Bool {
        let counts = ([wrongPasswords] + (wrongPasswordsByApp ?? [:]).values).map { Int64($0) }
        return (counts + [lockedAt, lastActivity, lastPasswordEntry ?? 0]).allSatisfy(Self.countable.contains)
    }

    func idleDeadline(after timeout: Duration?) -> Int64? {
        isIdleLocked ? nil : timeout.map { lastActivity + $0.nanoseconds }
    }

    /// It is counted before it is tried, so that killing whoever tries it gains nothing.
    mutating func attemptBegan(_ attempt: RandomID, offeredBy app: String? = nil) {
        wrongPasswords += 1
        lastAttempt = attempt
        guard let app else { return }
        var counts = wrongPasswordsByApp ?? [:]
        counts[app, default: 0] += 1
        wrongPasswordsByApp = counts
    }

    /// Whether the app may supply another password, where the home allows `limit` wrong ones and zero means any number.
    /// Apps never get the last try, unless it is the only one, so that several together cannot lock the person out.
    func hasTriesLeft(for app: String, of limit: Int) -> Bool {
        guard limit > 1 else { return true }
        return wrongPasswordsByApp?[app] ?? 0 < Limits.wrongPasswordsPerApp && wrongPasswords < limit - 1
    }

    mutating func raiseCount(to count: Int) { wrongPasswords = max(wrongPasswords, count) }

    mutating func forgiveAttempts() {
        wrongPasswords = 0
        wrongPasswordsByApp = nil
    }

    mutating func unlocked(at now: Int64) {
        isIdleLocked = false
        lastActivity = now
        lastPasswordEntry = now
        forgiveAttempts()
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
