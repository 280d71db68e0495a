import FoundationEssentials
import KineticsCatalog
import KineticsCrypto
import KineticsModel
import KineticsSystem
import KineticsWire

/// Issues access keys, checks them, and turns them into activations.
struct Activator {
    /// What a connection has shown that it may activate with.
    struct Admission {
        let user: String
        /// Nil on a development home.
        let key: AccessKeyRecord?
    }

    private static let keyGroups: Int = 3
    private static let developer: String = "developer@example.com"

    let broker: Broker

    func issue(_ request: IssueAccessKey) throws -> IssuedKey {
        let app = try broker.registry.app(request.bundleID)
        let (user, code) = (try Self.normalized(user: request.user), TypedCode(groups: Self.keyGroups))
        let expires =
            wallClock
            + (request.lifetimeSeconds.map { Int64(min(max(0, $0), Int(Int32.max))) }
                ?? Limits.accessKeyLifetime.components.seconds)
        try broker.registry.add(
            AccessKeyRecord(hash: Self.hash(code, for: app.bundleID), user: user, expires: expires, spentBy: nil),
            for: app.bundleID)
        broker.audit.record(.accessKeyIssued, app: app.bundleID, "For \(user).")
        return IssuedKey(key: code.formatted, expires: Date(timeIntervalSince1970: Double(expires)))
    }

    /// Checks the proof without spending it, so that a cancelled password prompt wastes no key.
    func admit(_ bundleID: String, proof: ActivationProof?, instance: RandomID) throws -> Admission {
        do {
            guard let typed = proof?.accessKey else {
                guard broker.configuration.isDevelopment else { throw AppRecord.notActivated(bundleID) }
                return Admission(user: try Self.normalized(user: proof?.user ?? Self.developer), key: nil)
            }
            let user = try Self.normalized(user: proof?.user ?? "")
            let key = try lookUp(typed, for: bundleID)
            guard key.user == user else { throw Self.refusal("was issued to another user than \(user)", bundleID) }
            try Self.checkUsable(key, by: instance, for: bundleID)
            return Admission(user: user, key: key)
        } catch {
            broker.audit.record(.refused, app: bundleID, "\(error)")
            throw error
        }
    }

    func activate(_ request: Activate, on connection: Connection) throws {
        guard let admission = connection.activation, let endpoint = connection.endpoint,
            request.identityKey.count == KeyPair.publicKeySize, request.channelKey.count == KeyPair.publicKeySize
        else { throw AppKineticsError(.notAllowed, "This connection has nothing to activate with.") }
        let bundleID = endpoint.bundleID
        if let hash = admission.key?.hash {
            // Another process may have spent it while this one waited for the password.
            guard let key = try broker.registry.accessKey(hash: hash) else {
                throw Self.refusal("has been withdrawn", bundleID)
            }
            try Self.checkUsable(key, by: endpoint.instance, for: bundleID)
        }
        let activation = Activation(
            user: admission.user, identityKey: Array(request.identityKey), channelKey: Array(request.channelKey))
        let previous = try broker.registry.app(bundleID).activation
        try broker.registry.activate(bundleID, activation, spending: admission.key?.hash, by: endpoint.instance)
        broker.audit.record(.activated, app: bundleID, "For \(admission.user).")
        if let previous, previous != activation {
            for other in broker.clients.connections(of: bundleID) where other.identity?.role != .activation {
                other.refuse(AppKineticsError(.notAuthorized, "\(bundleID) has been activated anew."), audited: false)
            }
        }
        broker.stateChanged()
    }

    private func lookUp(_ typed: String, for bundleID: String) throws -> AccessKeyRecord {
        guard let code = TypedCode(typed, groups: Self.keyGroups) else {
            throw Self.refusal("is not three groups of five letters and digits", bundleID)
        }
        let wait = try broker.registry.app(bundleID).throttle.wait(at: wallClock)
        guard wait == 0 else {
            throw AppKineticsError(
                .invalidAccessKey,
                "There have been too many wrong access keys for \(bundleID). Try again in \(wait) s, or issue a new key."
            )
        }
        if let key = try broker.registry.accessKey(hash: Self.hash(code, for: bundleID)) { return key }
        try broker.registry.countWrongGuess(for: bundleID)
        throw Self.refusal("is wrong", bundleID)
    }

    private static func checkUsable(_ key: AccessKeyRecord, by instance: RandomID, for bundleID: String) throws {
        guard key.spentBy != instance.bytes else { return }
        guard key.spentBy == nil else { throw refusal("has already been used", bundleID) }
        guard key.expires > wallClock else { throw refusal("has expired", bundleID) }
    }

    private static func hash(_ code: TypedCode, for bundleID: String) throws -> [UInt8] {
        try code.hash(for: "access key " + bundleID)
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

    private static func refusal(_ problem: String, _ bundleID: String) -> AppKineticsError {
        AppKineticsError(
            .invalidAccessKey,
            "The access key for \(bundleID) \(problem).\nGet a new one with: appkinetics access-key issue \(bundleID) --user EMAIL"
        )
    }
}
