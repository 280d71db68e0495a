import KineticsModel
import KineticsProtocol

/// What the person is asked before an app is added or first used, and what a yes leads to.
struct Approvals {
    /// For a home whose person has never given an address.
    private static let localUser: String = "user@localhost"

    let isDevelopment: Bool
    let installer: Installer
    let dropIns: DropIns
    let watcher: DropInWatcher
    let policies: PolicyKeeper

    private var registry: Registry { installer.registry }

    func add(to operations: Operations) {
        operations.answerInTurn(PreviewApp.self, for: .administrator) { preview, _ in
            let question = try await installer.question(for: preview.request)
            return AppPreview(
                question: isDevelopment ? nil : question, user: registry.apps[preview.request.bundleID]?.user,
                usualUser: usualUser)
        }
        operations.answerInTurn(FetchApproval.self, for: .delegate) { request, _ in
            let app = try registry.apps.app(at: request.address)
            return WantedApproval(bundleID: app.bundleID, question: try await question(about: app))
        }
        operations.performInTurn(GrantApproval.self, for: .delegate) { request, _ in try await grant(request) }
        operations.lookUp(CheckDropIns.self, for: .administrator) { _, _ in
            await watcher.settle(rereading: true)
            let stuck = DropInTrouble(
                isFault: true, message: "A disk that holds installed app files does not answer.",
                fix: "Mend that disk, or take it out of XDG_DATA_DIRS and restart the broker.")
            return dropIns.troubles + (watcher.isStuck ? [stuck] : [])
        }
    }

    /// Nil where the apps belong to several users.
    var usualUser: String? {
        let users = Set(registry.apps.all.compactMap(\.user))
        guard users.count <= 1 else { return nil }
        return users.first ?? (isDevelopment ? Activator.developer : Self.localUser)
    }

    /// Nil where the app needs no approval. Call it within a turn to change the home.
    func question(about app: AppRecord) async throws -> String? {
        guard app.awaitsApproval, !isDevelopment else { return nil }
        guard policies.policy.allowsEasyActivation else {
            throw AppKineticsError(
                .notAllowed, "Policy does not let the first use of an app activate it. \(app.notActivated.message)")
        }
        guard let request = dropIns.request(for: app.bundleID) else {
            throw AppKineticsError(
                .applicationNotFound, "The app file of \(app.bundleID) has a fault. See it with: appkinetics doctor")
        }
        return try await installer.question(for: request)
    }

    /// Gives the app all that the person was shown. It fails if the file has changed while they were being asked.
    func approve(_ approval: WantedApproval, for user: String) async throws {
        let app = try registry.apps.app(approval.bundleID)
        guard app.awaitsApproval else { return }
        guard try await question(about: app) == approval.question, let request = dropIns.request(for: app.bundleID)
        else {
            throw AppKineticsError(
                .activationRefused, "The app file of \(app.bundleID) changed while you were being asked. Try again.")
        }
        if try await installer.plan(request) != app.registration {
            try await installer.register(request, granting: false)
        }
        try await installer.approve(app.bundleID, for: user)
    }

    private func grant(_ request: GrantApproval) async throws {
        guard let user = registry.apps[request.requester]?.user ?? usualUser else {
            throw AppKineticsError(
                .invalidArgument,
                "The apps belong to several users. Say whose this one is with: appkinetics app add --bundle-id \(request.approval.bundleID) --user EMAIL"
            )
        }
        try await approve(request.approval, for: user)
    }
}
