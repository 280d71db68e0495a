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

    private let broker: BrokerClient
    private let state: LoopBound<State>

    /// Make it before anything else subscribes that looks at the key's epoch, so that a stale key is gone by then.
    init(broker: BrokerClient) {
        self.broker = broker
        state = LoopBound(State(), on: broker.loop)
        broker.subscribe { self.eraseIfStale(after: $0) }
    }

    /// Tells the broker that the keyring is open, which unlocks the home, and keeps the key.
    func unlock(with key: GroupKey, for requester: String) async throws {
        let epoch = try await broker.request(ReportUnlock(requester: requester))
        try await broker.announce { presence in
            // A lock may have come in between.
            guard broker.appState?.mayHoldKey(of: epoch) == true else { return }
            state.value.held = HeldKey(key: key, epoch: epoch)
            presence.groupKeyEpoch = epoch
        }
    }

    /// The key, if the broker agrees that it may be used now, and for this app. Nil where the home is locked.
    func approvedKey(for bundleID: String?) async throws -> GroupKey? {
        guard let held = state.withLock({ $0.held }) else { return nil }
        do {
            try await broker.request(ApproveRelease(epoch: held.epoch, bundleID: bundleID))
            return held.key
        } catch let error as AppKineticsError where error.code == .locked {
            return nil
        }
    }

    private func eraseIfStale(after change: SessionChange) {
        guard let epoch = state.value.held?.epoch else { return }
        switch change {
        case .appState(let appState) where appState.mayHoldKey(of: epoch): break
        case .definitions, .missed, .outage: break
        case .appState, .ended:
            state.value.held = nil
            let connection = broker.connection.value
            var presence = connection.presence
            presence.groupKeyEpoch = nil
            connection.announce(presence)
        }
    }
}

extension AppState {
    fileprivate func mayHoldKey(of epoch: Int) -> Bool { isDelegate && lockEpoch == epoch }
}
