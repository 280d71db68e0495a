import KineticsCrypto
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Decides whether a process may give an app its keys, and records them. Call the async methods within a turn to
/// change the home.
struct Activator {
    /// What a connection has shown that it may activate with.
    struct Admission {
        let user: String
        /// The access key or grant to spend. Nil on a development home, and for an approved app.
        let keyHash: [UInt8]?
        /// Whether it rests on the approval of a drop-in app, which is good for one set of keys.
        var isApproved: Bool = false
        /// Set for Easy Activation, whose grant is still to come.
        var candidacy: Candidacy?
        /// Set until the helper that it named has sent it on.
        var awaitsHelper: Bool = false
    }

    static let developer: String = "developer@example.com"

    let isDevelopment: Bool
    let registry: Registry
    let accessKeys: AccessKeys
    let policies: PolicyKeeper
    let lock: LockKeeper
    let delegation: Delegation
    let maintenance: Maintenance
    let approvals: Approvals
    let audit: any Auditing

    /// Checks the proof without spending it, so that a cancelled password prompt wastes no key.
    func admit(_ connection: Connection, as identity: Connection.Identity, proof: ActivationProof?, instance: RandomID)
        async throws -> Admission
    {
        let bundleID = identity.bundleID
        do {
            try await maintenance.finishWork(on: .app(bundleID))
            let app = try registry.apps.app(bundleID)
            if let proof, proof.isEasy == true {
                let candidacy = try await candidacy(of: app, helper: proof.helper, on: connection)
                return Admission(
                    user: candidacy.user,
                    keyHash: try AccessKeys.grantHash(for: bundleID, publicKey: identity.publicKey),
                    candidacy: candidacy, awaitsHelper: proof.helper != nil)
            }
            guard let typed = proof?.accessKey else {
                let isUnspent = app.activation == nil || app.isActivated(with: identity.publicKey)
                if let user = app.standing.approvedUser, isUnspent, connection.isAdmin || connection.hasTicket {
                    return Admission(user: user, keyHash: nil, isApproved: true)
                }
                guard isDevelopment else { throw app.notActivated }
                return Admission(user: try Identifier.normalized(user: proof?.user ?? Self.developer), keyHash: nil)
            }
            let user = try Identifier.normalized(user: proof?.user ?? "")
            let key = try await accessKeys.find(.access, typed: typed, for: bundleID)
            guard key.user == user else {
                throw AccessKeys.Kind.access.refusal("was issued to another user than \(user)", for: bundleID)
            }
            try key.checkIsUsable(as: .access, for: bundleID, by: instance)
            return Admission(user: user, keyHash: key.hash)
        } catch {
            audit.record(.refused, app: bundleID, "\(error)")
            throw error
        }
    }

    /// A drop-in app needs no helper, since it may be the first of its home.
    private func candidacy(of app: AppRecord, helper: String?, on connection: Connection) async throws -> Candidacy {
        await registry.lookForPrograms(of: registry.apps.all.map(\.bundleID))
        let question = try await approvals.question(about: app)
        let usualUser = question != nil && helper == nil ? approvals.usualUser : nil
        var candidacy = Candidacy(
            user: try usualUser ?? easyUser(for: app.bundleID, helper: helper),
            executable: Self.program(of: app.registration, on: connection), helper: helper)
        candidacy.question = question
        return candidacy
    }

    /// What the person is told about a new app. An interpreter's name would say nothing, so its script stands for it.
    private static func program(of app: AppRegistration, on connection: Connection) -> String? {
        guard let path = app.program?.path else { return nil }
        if Interpreter(at: path) != nil { return app.arguments?.script ?? path }
        // A script with a #! line runs as its interpreter, and a process with a ticket has not been looked at.
        guard let running = connection.executable, Interpreter(at: running) == nil else { return path }
        return running
    }

    func activate(_ request: Activate, on connection: Connection) async throws {
        guard let admission = connection.activation, let endpoint = connection.endpoint,
            let provenKey = connection.identity?.publicKey,
            request.identityKey.count == KeyPair.publicKeySize, request.channelKey.count == KeyPair.publicKeySize
        else { throw AppKineticsError(.notAllowed, "This connection has nothing to activate with.") }
        let bundleID = endpoint.bundleID
        let isEasy = admission.candidacy != nil
        let kind: AccessKeys.Kind = isEasy ? .grant : .access
        var key: AccessKeys.Record?
        if let hash = admission.keyHash { key = try await accessKeys.find(hash: hash) }
        // A key alone must not open a home that the password has not.
        guard !lock.isIdleLocked else {
            throw AppKineticsError(.locked, "The apps were locked before the activation was done. Try again.")
        }
        if admission.keyHash != nil {
            guard let key, !isEasy || provenKey == Array(request.identityKey) else {
                throw kind.refusal("was not issued for this key", for: bundleID)
            }
            // Another process may have spent it while this one waited for the password.
            try key.checkIsUsable(as: kind, for: bundleID, by: endpoint.instance)
        }
        let activation = Activation(
            user: key?.user ?? admission.user, identityKey: Array(request.identityKey),
            channelKey: Array(request.channelKey))
        let previous = try registry.apps.app(bundleID).activation
        guard key?.spentBy == nil || previous == activation else {
            throw kind.refusal("has already been used", for: bundleID)
        }
        if admission.isApproved {
            let app = try registry.apps.app(bundleID)
            guard app.standing.approvedUser != nil, previous == nil || previous == activation else {
                throw app.notActivated
            }
        }
        let spending = key.map { AccessKeys.Spending(hash: $0.hash, instance: endpoint.instance) }
        try await registry.activate(bundleID, activation, spending: spending)
        accessKeys.forgiveGuesses(for: bundleID)
        audit.record(.activated, app: bundleID, "For \(activation.user)\(isEasy ? ", by Easy Activation" : "").")
    }

    /// Whose app a new one becomes: the helper's user, else the delegate's, else the only one that there is.
    func easyUser(for bundleID: String, helper: String?) throws -> String {
        guard policies.policy.allowsEasyActivation else {
            throw AppKineticsError(
                .notAllowed, "Policy does not allow Easy Activation.\n\(AppRecord.accessKeyAdvice(for: bundleID))")
        }
        guard helper != bundleID else {
            throw AppKineticsError(.helperUnavailable, "An app cannot be its own helper. Name another, or none.")
        }
        if let helper, let obstacle = delegation.obstacle(for: helper) {
            throw AppKineticsError(obstacle.code, "The helper cannot help: \(obstacle.message)")
        }
        if let chosen = helper ?? delegation.candidates.first, chosen != bundleID,
            let user = registry.apps[chosen]?.activation?.user
        {
            return user
        }
        var users: Set<String> = []
        for app in registry.apps.all where app.bundleID != bundleID {
            guard let user = app.activation?.user, !users.contains(user) else { continue }
            if delegation.obstacle(for: app.bundleID) == nil { users.insert(user) }
        }
        guard let user = users.first else {
            throw AppKineticsError(
                .helperUnavailable,
                "Easy Activation needs another app that is activated and in good standing.\n\(AppRecord.accessKeyAdvice(for: bundleID))"
            )
        }
        guard users.count == 1 else {
            throw AppKineticsError(
                .helperUnavailable,
                "The activated apps belong to several users. Name an app of the right one with --helper.")
        }
        return user
    }
}
