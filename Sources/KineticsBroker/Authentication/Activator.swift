import FoundationEssentials
import KineticsCatalog
import KineticsCrypto
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Access keys, grants of Easy Activation and unlock keys: each is good for one app, once, for a while.
struct Activator {
    /// What a connection has shown that it may activate with.
    struct Admission {
        let user: String
        /// The access key or grant to spend. Nil on a development home.
        let keyHash: [UInt8]?
        /// Set for Easy Activation, whose grant is still to come.
        var candidacy: Candidacy?
        /// Set until the helper that it named has sent it on.
        var awaitsHelper: Bool = false
    }

    private enum Kind: String {
        case access = "access key"
        case unlock = "unlock key"
        case grant

        func refusal(_ problem: String, _ bundleID: String) -> AppKineticsError {
            let command =
                switch self {
                case .access: "access-key issue \(bundleID) --user EMAIL"
                case .unlock: "app unlock-key \(bundleID)"
                case .grant: "activate --as \(bundleID) --easy"
                }
            return AppKineticsError(
                .invalidAccessKey,
                "The \(rawValue) for \(bundleID) \(problem).\nGet a new one with: appkinetics \(command)")
        }
    }

    private static let keyGroups: Int = 3
    private static let developer: String = "developer@example.com"

    let broker: Broker

    // MARK: Issuing

    func issue(_ request: IssueAccessKey) throws -> IssuedKey {
        let lifetime =
            request.lifetimeSeconds.map { Duration.seconds(min(max(0, $0), Int(Int32.max))) }
            ?? Limits.accessKeyLifetime
        return try issue(.access, for: request.bundleID, user: Self.normalized(user: request.user), lifetime: lifetime)
    }

    func issueUnlockKey(for bundleID: String) throws -> IssuedKey {
        try issue(
            .unlock, for: bundleID, user: broker.registry.app(bundleID).activation?.user ?? "nobody",
            lifetime: Limits.accessKeyLifetime)
    }

    /// The grant is never sent anywhere: it is found again by the key that it was made for.
    func grant(_ request: GrantActivation) throws {
        let app = try broker.registry.app(request.bundleID)
        let hash = try Self.grantHash(for: app.bundleID, key: Array(request.publicKey))
        try broker.registry.add(
            AccessKeyRecord(
                hash: hash, user: request.user, expires: wallClock + Limits.person.components.seconds, spentBy: nil),
            for: app.bundleID)
    }

    private func issue(_ kind: Kind, for bundleID: String, user: String, lifetime: Duration) throws -> IssuedKey {
        let (app, code, expires) = (
            try broker.registry.app(bundleID), TypedCode(groups: Self.keyGroups),
            wallClock + lifetime.components.seconds
        )
        let record = AccessKeyRecord(
            hash: try code.hash(for: "\(kind.rawValue) \(bundleID)"), user: user, expires: expires, spentBy: nil)
        try broker.registry.usingReserve(kind == .unlock) { try broker.registry.add(record, for: app.bundleID) }
        broker.audit.record(kind == .access ? .accessKeyIssued : .unlockKeyIssued, app: app.bundleID, "For \(user).")
        return IssuedKey(key: code.formatted, expires: Date(timeIntervalSince1970: Double(expires)))
    }

    // MARK: Using

    /// Checks the proof without spending it, so that a cancelled password prompt wastes no key.
    func admit(_ connection: Connection, as identity: Connection.Identity, proof: ActivationProof?, instance: RandomID)
        throws -> Admission
    {
        let bundleID = identity.bundleID
        do {
            try broker.maintenance.finishEarlierWork()
            if proof?.isEasy == true {
                let user = try easyUser(for: bundleID, helper: proof?.helper)
                let program =
                    connection.isAdmin
                    ? try broker.registry.app(bundleID).registration.program?.path : connection.executable
                let candidacy = Candidacy(user: user, executable: program, helper: proof?.helper)
                return Admission(
                    user: user, keyHash: try Self.grantHash(for: bundleID, key: identity.publicKey),
                    candidacy: candidacy, awaitsHelper: proof?.helper != nil)
            }
            guard let typed = proof?.accessKey else {
                guard broker.configuration.isDevelopment else { throw AppRecord.notActivated(bundleID) }
                return Admission(user: try Self.normalized(user: proof?.user ?? Self.developer), keyHash: nil)
            }
            let user = try Self.normalized(user: proof?.user ?? "")
            let key = try lookUp(.access, typed, for: bundleID)
            guard key.user == user else {
                throw Kind.access.refusal("was issued to another user than \(user)", bundleID)
            }
            try Self.checkUsable(.access, key, by: instance, for: bundleID)
            return Admission(user: user, keyHash: key.hash)
        } catch {
            broker.audit.record(.refused, app: bundleID, "\(error)")
            throw error
        }
    }

    func activate(_ request: Activate, on connection: Connection) throws {
        guard
            var admission = connection.activation.map({ (user: $0.user, hash: $0.keyHash, isEasy: $0.candidacy != nil) }
            ), let endpoint = connection.endpoint,
            request.identityKey.count == KeyPair.publicKeySize, request.channelKey.count == KeyPair.publicKeySize
        else { throw AppKineticsError(.notAllowed, "This connection has nothing to activate with.") }
        let (bundleID, kind) = (endpoint.bundleID, admission.isEasy ? Kind.grant : .access)
        var isRepeat = false
        // A key alone must not open a home that the password has not.
        guard !broker.lock.isIdleLocked else {
            throw AppKineticsError(.locked, "The apps were locked before the activation was done. Try again.")
        }
        if let hash = admission.hash {
            guard let key = try broker.registry.accessKey(hash: hash),
                !admission.isEasy || connection.identity?.publicKey == Array(request.identityKey)
            else {
                throw kind.refusal("was not issued for this key", bundleID)
            }
            // Another process may have spent it while this one waited for the password.
            try Self.checkUsable(kind, key, by: endpoint.instance, for: bundleID)
            admission.user = key.user
            isRepeat = key.spentBy != nil
        }
        let activation = Activation(
            user: admission.user, identityKey: Array(request.identityKey), channelKey: Array(request.channelKey))
        let previous = try broker.registry.app(bundleID).activation
        guard !isRepeat || previous == activation else { throw kind.refusal("has already been used", bundleID) }
        try broker.registry.activate(bundleID, activation, spending: admission.hash, by: endpoint.instance)
        broker.audit.record(
            .activated, app: bundleID, "For \(admission.user)\(admission.isEasy ? ", by Easy Activation" : "").")
        if let previous, previous != activation {
            for other in broker.clients.connections(of: bundleID) where other.identity?.role != .activation {
                other.refuse(AppKineticsError(.notAuthorized, "\(bundleID) has been activated anew."), audited: false)
            }
        }
        broker.stateChanged()
    }

    /// Lifts a remote lock, and allows more tries at the password.
    func redeem(_ request: RedeemUnlockKey) throws {
        let (key, spender) = (try lookUp(.unlock, request.key, for: request.bundleID), RandomID())
        try Self.checkUsable(.unlock, key, by: spender, for: request.bundleID)
        try broker.registry.usingReserve {
            try broker.registry.changeStanding(of: request.bundleID, spending: key.hash, by: spender) {
                $0.isLockedOut = false
            }
        }
        broker.lock.forgiveAttempts()
        broker.audit.record(.remotelyUnlocked, app: request.bundleID, "")
        broker.stateChanged()
    }

    /// Whose app a new one becomes: the helper's user, else the delegate's, else the only one that there is.
    func easyUser(for bundleID: String, helper: String?) throws -> String {
        guard broker.policies.policy.allowsEasyActivation else {
            throw AppKineticsError(
                .notAllowed, "Policy does not allow Easy Activation.\n\(AppRecord.accessKeyAdvice(for: bundleID))")
        }
        guard helper != bundleID else {
            throw AppKineticsError(.helperUnavailable, "An app cannot be its own helper. Name another, or none.")
        }
        do {
            try helper.map(broker.delegation.checkAvailable)
        } catch let error as AppKineticsError {
            throw AppKineticsError(error.code, "The helper cannot help: \(error.message)")
        }
        let able = broker.registry.apps.values.filter {
            $0.bundleID != bundleID && (try? broker.delegation.checkAvailable($0.bundleID)) != nil
        }
        let chosen = able.first { $0.bundleID == helper ?? broker.delegation.candidates.first }
        let users = Set((chosen.map { [$0] } ?? able).compactMap(\.activation?.user))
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

    private func lookUp(_ kind: Kind, _ typed: String, for bundleID: String) throws -> AccessKeyRecord {
        let wait = try broker.registry.app(bundleID).throttle.wait(at: wallClock)
        guard let code = TypedCode(typed, groups: Self.keyGroups) else {
            throw kind.refusal("is not three groups of five letters and digits", bundleID)
        }
        guard wait == 0 else {
            throw AppKineticsError(
                .invalidAccessKey,
                "There have been too many wrong \(kind.rawValue)s for \(bundleID). Try again in \(wait) s, or issue a new key."
            )
        }
        if let key = try broker.registry.accessKey(hash: code.hash(for: "\(kind.rawValue) \(bundleID)")) { return key }
        try broker.registry.countWrongGuess(for: bundleID)
        throw kind.refusal("is wrong", bundleID)
    }

    private static func checkUsable(_ kind: Kind, _ key: AccessKeyRecord, by instance: RandomID, for bundleID: String)
        throws
    {
        guard key.spentBy != instance.bytes else { return }
        guard key.spentBy == nil else { throw kind.refusal("has already been used", bundleID) }
        guard key.expires > wallClock else { throw kind.refusal("has expired", bundleID) }
    }

    private static func grantHash(for bundleID: String, key: [UInt8]) throws -> [UInt8] {
        try Digest.hmac(Array("grant \(bundleID)".utf8), key: Secret(key))
    }

    private static func normalized(user: String) throws -> String {
        let address = user.trimmed.lowercased()
        let parts = address.fields(separatedBy: "@", keepingEmpty: true)
        guard parts.count == 2, !parts.contains(""), address.utf8.count <= 254,
            !address.unicodeScalars.contains(where: { $0.isControl || $0 == " " })
        else {
            throw AppKineticsError(.invalidArgument, "The user must be an email address, such as user@example.com.")
        }
        return address
    }
}
