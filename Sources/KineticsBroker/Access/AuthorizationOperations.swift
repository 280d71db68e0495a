import FoundationEssentials
import KineticsModel
import KineticsProtocol

/// What an app asks about itself.
struct AuthorizationOperations {
    let registry: Registry
    let policies: PolicyKeeper
    let appPolicies: AppPolicies
    let registrar: Registrar
    let lock: LockKeeper
    let backgroundKeys: BackgroundKeys
    let audit: any Auditing

    func add(to operations: Operations) {
        operations.perform(NoteActivity.self, for: .open) { _, connection in
            if try registry.apps.app(connection.openApp()).mayHaveWindow { lock.noteActivity() }
        }
        operations.perform(CheckScreen.self, for: .open) { try checkScreen($0, of: $1) }
        operations.perform(NoteFileUse.self, for: .open) { request, connection in
            let detail = "By \(request.operation.quoted), in process \(connection.process.pid)."
            audit.record(request.kind == .read ? .filesRead : .filesChanged, app: connection.bundleID, detail)
        }
        operations.answer(FetchEntitlement.self, for: .open) { request, _ in try entitledVersions(of: request.id) }
        operations.performInTurn(SetOwnBlock.self, for: .open) { request, connection in
            let bundleID = try connection.openApp()
            try await registry.changeStanding(of: bundleID) { try $0.setBlock(request.id, text: request.text) }
            audit.record(request.text == nil ? .unblocked : .blocked, app: bundleID, "By the app itself.")
        }
        operations.performInTurn(LockSelf.self, for: .open) { _, connection in
            let bundleID = try connection.openApp()
            try await registry.changeStanding(of: bundleID, usingReserve: true) { $0.isLockedOut = true }
            audit.record(.remotelyLocked, app: bundleID, "")
        }
        operations.answer(IssueBackgroundKey.self, for: .open) { _, connection in
            try backgroundKeys.issue(to: registry.apps.app(connection.openApp()))
        }
        operations.answer(ReleaseBackgroundKey.self, for: .attached) { try releaseBackgroundKey(to: $1) }
    }

    private func entitledVersions(of id: String) throws -> [Version] {
        try Entitlement.checkID(id)
        let ofServers = policies.policy.serverEntitlements.filter { $0.id == id }.map(\.version)
        return registry.entitlements.versions(of: id).union(ofServers).sorted()
    }

    private func releaseBackgroundKey(to connection: Connection) throws -> Data {
        guard let identity = connection.identity, identity.role == .identity else {
            throw AppKineticsError(.notAllowed, "That needs the app's identity key.")
        }
        let key = try backgroundKeys.release(of: registry.apps.app(identity.bundleID), to: connection.process)
        audit.record(.backgroundAuthorized, app: identity.bundleID, "Process \(connection.process.pid).")
        return key
    }

    /// Bypass Unlock: throws the reason why a process may not show this screen now.
    private func checkScreen(_ request: CheckScreen, of connection: Connection) throws {
        let screen = request.screen
        if lock.isOverdue { lock.review() }
        let app = try registry.apps.app(connection.openApp())
        if let refusal = app.block ?? lock.lockout { throw refusal }
        guard lock.isIdleLocked else { return }
        func require(_ holds: Bool, otherwise cause: String) throws {
            if holds { return }
            throw AppKineticsError(.locked, "The screen \(screen.quoted) needs the password, because \(cause).")
        }
        let registration = app.registration
        let lockedAt = lock.state.lockedAt
        let setting = registration.bypassPolicySetting ?? AppPolicy.bypassUnlockKey
        try require(registration.bypassScreens.contains(screen), otherwise: "it is not declared as a bypass screen")
        let isOlderThanLock = connection.connectedAt < lockedAt || connection.process.startedBefore(bootTime: lockedAt)
        try require(
            isOlderThanLock && request.isInBackground != true,
            otherwise: "the user has not authenticated since this process started")
        try require(
            appPolicies[app.bundleID]?[setting] == true, otherwise: "the app's policy does not allow Bypass Unlock")
        try require(
            registrar.hasSigned(.bypassUnlock, for: registration),
            otherwise: "the app has no valid Bypass Unlock permission")
    }
}
