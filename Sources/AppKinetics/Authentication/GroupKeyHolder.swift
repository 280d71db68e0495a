import KineticsContainer
import KineticsCrypto
import KineticsProtocol
import KineticsSystem

/// Keeps the group key from an unlock until the next lock, and no longer.
final class GroupKeyHolder: @unchecked Sendable {
    private let session: Session
    /// Guarded by the loop's lock.
    private var held: (key: GroupKey, secrecy: Secrecy)?

    /// Call it under the loop's lock.
    init(session: Session) {
        self.session = session
        // First, so that other observers find the key gone.
        session.observers.insert({ self.eraseIfStale() }, at: 0)
    }

    /// Tells the broker that the keyring is open, which unlocks the home, and keeps the key.
    func unlock(with key: GroupKey, for requester: String) async throws {
        let epoch = try await session.request(ReportUnlock(requester: requester))
        try await session.announce { presence in
            // A lock may have come in between.
            guard session.state?.isDelegate == true, session.state?.lockEpoch == epoch else { return }
            (held, presence.groupKeyEpoch) = ((key, Secrecy()), epoch)
        }
    }

    /// The key, if the broker agrees that it may be used now, and for this app. Nil where the home is locked.
    func approvedKey(for bundleID: String?) async throws -> GroupKey? {
        guard
            let (key, epoch) = session.loop.withLock({
                held.flatMap { held in session.presence.groupKeyEpoch.map { (held.key, $0) } }
            })
        else { return nil }
        do {
            try await session.request(ApproveRelease(epoch: epoch, bundleID: bundleID))
            return key
        } catch let error as AppKineticsError where error.code == .locked {
            return nil
        }
    }

    private func eraseIfStale() {
        guard held != nil,
            session.endReason != nil || session.state?.isDelegate != true
                || session.state?.lockEpoch != session.presence.groupKeyEpoch
        else { return }
        (held, session.presence.groupKeyEpoch) = (nil, nil)
        session.link?.notify(Announce(presence: session.presence))
    }
}
