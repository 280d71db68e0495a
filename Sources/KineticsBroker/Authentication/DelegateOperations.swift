import FoundationEssentials
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// What the authentication delegate, and a helper of Easy Activation, may ask.
struct DelegateOperations {
    let disk: Disk
    let turns: Turns
    let keyrings: KeyringStore
    let registry: Registry
    let accessKeys: AccessKeys
    let policies: PolicyKeeper
    let lock: LockKeeper
    let maintenance: Maintenance
    let approvals: Approvals
    let clients: Clients
    let audit: any Auditing

    func add(to operations: Operations) {
        // In turn, so that it never sees the keyring of a home that is half reset.
        operations.answerInTurn(FetchKeyring.self, for: .delegate) { _, _ in try await offerKeyring() }
        operations.performInTurn(StoreKeyring.self, for: .delegate, storeKeyring)
        operations.performInTurn(BeginAttempt.self, for: .delegate) { try await lock.beginAttempt($0, by: $1.endpoint) }
        operations.performInTurn(FinishAttempt.self, for: .delegate) { await lock.finishAttempt($0, by: $1.bundleID) }
        operations.answerLater(ReportUnlock.self, for: .delegate, unlock)
        operations.perform(ApproveRelease.self, for: .delegate) { request, _ in try approveRelease(request) }
        operations.performInTurn(GrantActivation.self, for: .delegate) { request, _ in
            let bundleID = try registry.apps.app(request.bundleID).bundleID
            try await approvals.approve(
                WantedApproval(bundleID: bundleID, question: request.question), for: request.user)
            try await accessKeys.grant(to: Array(request.publicKey), for: bundleID, user: request.user)
        }
        operations.perform(Vouch.self, for: .attached, vouch)
    }

    private func offerKeyring() async throws -> KeyringOffer {
        let keyring = try await disk.run { [keyrings] in try keyrings.load().map { Data(try $0.stored()) } }
        return KeyringOffer(
            keyring: keyring, rules: policies.policy.requiresPassword ? policies.policy.passwordRules : nil,
            secondsSincePassword: lock.state.lastPasswordEntry.map { Double(bootClock - $0) / 1e9 },
            lockout: lock.lockout.map(WireError.init))
    }

    private func storeKeyring(_ request: StoreKeyring, from delegate: Connection) async throws {
        try await maintenance.exclusively(.keyringChange) {
            try await disk.write { [keyrings] in
                try keyrings.store(Array(request.keyring), replacing: request.base.map(Array.init))
            }
        }
        audit.record(.keyringChanged, app: delegate.bundleID, "")
    }

    /// It takes effect as it arrives. If it waited for a turn, it could undo a lock that came after it.
    private func unlock(_ request: ReportUnlock, from delegate: Connection) async -> Int {
        lock.unlock(for: request.requester, by: delegate.bundleID)
        let epoch = lock.state.epoch
        await turns.take(for: delegate.bundleID, lock.saveCount)
        return epoch
    }

    private func approveRelease(_ request: ApproveRelease) throws {
        if lock.isOverdue { lock.review() }
        guard request.epoch == lock.state.epoch else {
            throw AppKineticsError(.locked, "The apps have been locked since.")
        }
        if let bundleID = request.bundleID { try registry.apps.app(bundleID).checkStanding() }
    }

    private func vouch(_ request: Vouch, from helper: Connection) throws {
        let candidate = clients.connections(of: request.candidate.bundleID).first { $0.endpoint == request.candidate }
        guard let name = candidate?.activation?.candidacy?.helper, name == helper.bundleID,
            helper.identity?.role != .activation
        else {
            throw AppKineticsError(.notAllowed, "That app has not asked this one for help.")
        }
        candidate?.activation?.awaitsHelper = false
    }
}
