import KineticsContainer
import KineticsCrypto
import KineticsProtocol
import KineticsSystem

/// Keeps the group key from an unlock until the next lock, and no longer.
final class GroupKeyHolder: Sendable {
    private struct HeldKey {
        let key: GroupKey
        let epoch: Int
        let secrecy: Secrecy = Secrecy()
    }

    private final class State {
        var held: HeldKey?
    }

    private let session: Session
    private let state: LoopBound<State>

    /// Call it under the loop's lock.
    init(session: Session) {
        self.session = session
        state = LoopBound(State(), on: session.loop)
        // First, so that other observers find the key gone.
        session.observers.insert({ self.eraseIfStale() }, at: 0)
    }

    /// Tells the broker that the keyring is open, which unlocks the home, and keeps the key.
    func unlock(with key: GroupKey, for requester: String) async throws {
        let epoch = try await session.request(ReportUnlock(requester: requester))
        try await session.announce { presence in
            // A lock may have come in between.
            guard session.state?.isDelegate == true, session.state?.lockEpoch == epoch else { return }
            state.value.held = HeldKey(key: key, epoch: epoch)
            presence.groupKeyEpoch = epoch
        }
    }

    /// The key, if the broker agrees that it may be used now, and for this app. Nil where the home is locked.
    func approvedKey(for bundleID: String?) async throws -> GroupKey? {
        guard let held = state.withLock({ $0.held }) else { return nil }
        do {
            try await session.request(ApproveRelease(epoch: held.epoch, bundleID: bundleID))
            return held.key
        } catch let error as AppKineticsError where error.code == .locked {
            return nil
        }
    }

    private func eraseIfStale() {
        guard let epoch = state.value.held?.epoch else { return }
        let isCurrent =
            session.endReason == nil && session.state?.isDelegate == true && session.state?.lockEpoch == epoch
        guard !isCurrent else { return }
        state.value.held = nil
        session.presence.groupKeyEpoch = nil
        session.link?.notify(Announce(presence: session.presence))
    }
}
