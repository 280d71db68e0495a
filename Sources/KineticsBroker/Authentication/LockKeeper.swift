import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Applies `LockState` to the clock and the policy, and keeps it for the next broker.
///
/// The async methods write the count of wrong passwords to disk, so call them within a turn to change the home.
final class LockKeeper {
    /// All that others act on.
    private struct Summary: Equatable {
        let epoch: Int
        let isIdleLocked: Bool
        let lastPasswordEntry: Int64?
        let lockout: String?
    }

    let changes: Changes<Void> = Changes()
    private(set) var state: LockState
    private let path: String
    private let durableCount: Stored<Int>
    private let policies: PolicyKeeper
    private let audit: any Auditing
    private var alarm: BootAlarm?
    /// The delegate that is trying a password now. Its attempt may yet be the right one.
    private var trying: Endpoint?
    private var lastReported: Summary?

    init(
        volatileFolder: String, database: Database, policies: PolicyKeeper, clients: Clients, audit: any Auditing,
        on loop: EventLoop
    ) throws {
        self.policies = policies
        self.audit = audit
        path = volatileFolder + "/lock"
        durableCount = try Stored("wrongPasswords", in: database, default: 0)
        state =
            (try? LockState.read(from: path))
            ?? LockState(epoch: Int.random(in: 0..<1 << 48), wrongPasswords: durableCount.value)
        state.raiseCount(to: durableCount.value)
        alarm = try BootAlarm(on: loop) { [unowned self] in review() }
        save()
        review()
        policies.changes.subscribe(self) { lock, _ in lock.review() }
        clients.changes.subscribe(self) { lock, change in
            // An attempt that is left unfinished stays counted as wrong.
            guard case .departed(_, let endpoint) = change, lock.trying == endpoint else { return }
            lock.trying = nil
            lock.review()
        }
    }

    func stop() { alarm = nil }

    var isIdleLocked: Bool { state.isIdleLocked && requiresPassword }

    /// The timer may be due without having fired, just after a suspend.
    var isOverdue: Bool { deadline.map { $0 <= bootClock } ?? false }

    var lockout: AppKineticsError? {
        let limit = policies.policy.maximumWrongPasswords
        guard limit > 0, state.wrongPasswords >= limit, trying == nil else { return nil }
        return AppKineticsError(
            .lockedOut,
            "There have been \(state.wrongPasswords) wrong passwords, so no more are tried.\nSet a new one with the recovery code: appkinetics recover\n"
                + "Or allow more tries: appkinetics app unlock-key BUNDLE | appkinetics recover --as BUNDLE")
    }

    private var requiresPassword: Bool { policies.policy.requiresPassword }

    private var deadline: Int64? { requiresPassword ? state.idleDeadline(after: policies.policy.idleTimeout) : nil }

    /// Locks if the time or the policy has come to that, sets the timer, and reports what has changed.
    func review() {
        if requiresPassword, !state.requiresPassword {
            recordLock("Policy now requires a password.")
        } else if !state.isIdleLocked, lockout != nil {
            recordLock("Too many wrong passwords.")
        } else if isOverdue {
            recordLock("The idle time ran out.")
        }
        change { $0.requiresPassword = requiresPassword }
        alarm?.set(at: deadline)
        let summary = Summary(
            epoch: state.epoch, isIdleLocked: isIdleLocked, lastPasswordEntry: state.lastPasswordEntry,
            lockout: lockout?.message)
        guard summary != lastReported else { return }
        lastReported = summary
        changes.report(())
    }

    func lock(_ reason: String) {
        recordLock(reason)
        review()
    }

    /// The timer is left as it is. When it fires, it is set again for the later deadline.
    func noteActivity() {
        if !isOverdue { change { $0.noteActivity(at: bootClock) } }
    }

    func beginAttempt(_ request: BeginAttempt, by delegate: Endpoint?) async throws {
        if request.attempt != state.lastAttempt {
            trying = nil
            review()
            if let lockout { throw lockout }
            if let app = request.offeredBy { try checkHasTriesLeft(app) }
            change { $0.attemptBegan(request.attempt, offeredBy: request.offeredBy) }
        }
        trying = delegate
        review()
        await saveCount()
    }

    func finishAttempt(_ result: FinishAttempt, by delegate: String?) async {
        trying = nil
        if result.wasRight {
            await forgiveAttempts()
        } else {
            audit.record(.wrongPassword, app: delegate, "For \(result.requester).")
            review()
        }
    }

    /// Follow it with `saveCount`.
    func unlock(for requester: String, by delegate: String?) {
        change { $0.unlocked(at: bootClock) }
        audit.record(.unlocked, app: delegate, "For \(requester).")
        review()
    }

    func forgiveAttempts() async {
        change { $0.forgiveAttempts() }
        review()
        await saveCount()
    }

    private func checkHasTriesLeft(_ app: String) throws {
        try Identifier.checkBundleID(app)
        if state.hasTriesLeft(for: app, of: policies.policy.maximumWrongPasswords) { return }
        throw AppKineticsError(
            .locked,
            "There have been too many wrong passwords, so no more are tried from \(app).\nType the password with: appkinetics unlock"
        )
    }

    private func recordLock(_ reason: String) {
        change { $0.lock(at: bootClock) }
        audit.record(.locked, app: nil, reason)
    }

    private func change(_ body: (inout LockState) -> Void) {
        var changed = state
        body(&changed)
        guard changed != state else { return }
        state = changed
        save()
    }

    /// An old record could say that a locked home is open, while none at all says that it is locked. Removing it also
    /// makes room on a full tmpfs.
    private func save() {
        guard (try? state.write(to: path)) == nil else { return }
        try? Files.remove(path)
        try? state.write(to: path)
    }

    /// Either copy may fail, on a full disk or a full tmpfs, and the other then carries the count.
    func saveCount() async {
        guard durableCount.value != state.wrongPasswords else { return }
        do {
            try await durableCount.set(state.wrongPasswords)
        } catch {
            audit.note("The wrong-password count is kept in memory only. \(error)")
        }
    }
}
