import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Applies `LockState` to the clock, the disk and the running apps.
final class LockKeeper {
    private(set) var state: LockState
    private unowned let broker: Broker
    private let path: String
    private let durableCount: Stored<Int>
    private var alarm: BootAlarm?
    /// The delegate that is trying a password now. Its attempt may yet be the right one.
    private var trying: Endpoint?

    init(broker: Broker) throws {
        (self.broker, path) = (broker, broker.volatileFolder + "/lock")
        durableCount = try Stored("wrongPasswords", in: broker.registry, default: 0)
        state =
            (try? LockState.read(from: path))
            ?? LockState(epoch: Int.random(in: 0..<1 << 48), wrongPasswords: durableCount.value)
        state.raiseCount(to: durableCount.value)
        alarm = try BootAlarm(on: broker.loop) { [unowned broker] in broker.stateChanged() }
        save()
    }

    func stop() { alarm = nil }

    private var requiresPassword: Bool { broker.policies.policy.requiresPassword }

    var isIdleLocked: Bool { state.isIdleLocked && requiresPassword }

    private var deadline: Int64? {
        requiresPassword ? state.idleDeadline(after: broker.policies.policy.idleTimeout) : nil
    }

    /// The timer may be due without having fired, just after a suspend.
    var isOverdue: Bool { deadline.map { $0 <= bootClock } ?? false }

    var lockout: AppKineticsError? {
        let limit = broker.policies.policy.maximumWrongPasswords
        guard limit > 0, state.wrongPasswords >= limit, trying == nil else { return nil }
        return AppKineticsError(
            .lockedOut,
            "There have been \(state.wrongPasswords) wrong passwords, so no more are tried.\nSet a new one with the recovery code: appkinetics recover\n"
                + "Or allow more tries: appkinetics app unlock-key BUNDLE | appkinetics recover --as BUNDLE")
    }

    /// Locks if the time or the policy has come to that, and sets the timer. Every change of state passes here.
    func review() {
        if requiresPassword, !state.requiresPassword {
            lock("Policy now requires a password.")
        } else if !state.isIdleLocked, lockout != nil {
            lock("Too many wrong passwords.")
        } else if isOverdue {
            lock("The idle time ran out.")
        }
        change { $0.requiresPassword = requiresPassword }
        alarm?.set(at: [deadline, BackgroundKeys(broker: broker).removeExpired()].compactMap { $0 }.min())
    }

    /// Follow it with `stateChanged`.
    func lock(_ reason: String) {
        change { $0.lock(at: bootClock) }
        broker.audit.record(.locked, app: nil, reason)
    }

    /// The timer is left as it is. When it fires, it is set again for the later deadline.
    func noteActivity() {
        if !isOverdue { change { $0.noteActivity(at: bootClock) } }
    }

    func beginAttempt(_ request: BeginAttempt, by delegate: Connection) throws {
        if request.attempt != state.lastAttempt {
            trying = nil
            if let lockout { throw lockout }
            if let app = request.offeredBy,
                !state.hasTriesLeft(for: app, of: broker.policies.policy.maximumWrongPasswords)
            {
                throw AppKineticsError(
                    .locked,
                    "There have been too many wrong passwords, so no more are tried from \(app.printable).\nType the password with: appkinetics unlock"
                )
            }
            change { $0.attemptBegan(request.attempt, offeredBy: request.offeredBy) }
        }
        trying = delegate.endpoint
    }

    func finishAttempt(_ result: FinishAttempt, by delegate: Connection) {
        trying = nil
        result.wasRight
            ? forgiveAttempts()
            : broker.audit.record(.wrongPassword, app: delegate.bundleID, "For \(result.requester).")
        broker.stateChanged()
    }

    func unlock(for requester: String, by delegate: Connection) {
        change { $0.unlocked(at: bootClock) }
        broker.audit.record(.unlocked, app: delegate.bundleID, "For \(requester).")
        broker.stateChanged()
    }

    /// Whether it left an attempt unfinished, which then stays counted as wrong.
    func departed(_ connection: Connection) -> Bool {
        guard trying == connection.endpoint else { return false }
        trying = nil
        return true
    }

    func forgiveAttempts() { change { $0.forgiveAttempts() } }

    /// An old record could say that a locked home is open, while none at all says that it is locked. Removing it also
    /// makes room on a full tmpfs.
    private func save() {
        guard (try? state.write(to: path)) == nil else { return }
        try? Files.remove(path)
        try? state.write(to: path)
    }

    /// Either copy may fail, on a full disk or a full tmpfs, and the other then carries the count.
    private func change(_ body: (inout LockState) -> Void) {
        var changed = state
        body(&changed)
        guard changed != state else { return }
        state = changed
        save()
        guard durableCount.value != state.wrongPasswords else { return }
        do {
            try durableCount.update { $0 = state.wrongPasswords }
        } catch {
            broker.audit.note("The wrong-password count is kept in memory only. \(error)")
        }
    }
}
