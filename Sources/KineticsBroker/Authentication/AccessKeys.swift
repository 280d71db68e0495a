import FoundationEssentials
import KineticsCrypto
import KineticsModel
import KineticsProtocol
import KineticsSQLite
import KineticsSystem

/// Access keys, unlock keys and grants of Easy Activation: each is good for one app, once, for a while.
///
/// Call its methods within a turn to change the home.
final class AccessKeys {
    enum Kind: String {
        case access = "access key"
        case unlock = "unlock key"
        case grant

        func refusal(_ problem: String, for bundleID: String) -> AppKineticsError {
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

    /// A key as the registry has it: only its hash.
    struct Record {
        let hash: [UInt8]
        let user: String
        /// Seconds since 1970, so that suspend counts.
        let expires: Int64
        /// The instance that spent it.
        let spentBy: [UInt8]?

        /// The instance that has spent a key may use it again, so that it can repeat a request.
        func checkIsUsable(as kind: Kind, for bundleID: String, by instance: RandomID) throws {
            guard spentBy != instance.bytes else { return }
            guard spentBy == nil else { throw kind.refusal("has already been used", for: bundleID) }
            guard expires > wallClock else { throw kind.refusal("has expired", for: bundleID) }
        }
    }

    /// The use of a key, which is written in the same transaction as what it is used for.
    struct Spending {
        let hash: [UInt8]
        let instance: RandomID

        func record(in database: SQLiteConnection) throws {
            try database.run(
                "UPDATE access_keys SET spent_by = ? WHERE hash = ?", [.blob(instance.bytes), .blob(hash)])
        }
    }

    private static let keyGroups: Int = 3
    /// Spent and expired keys are kept this long, so that an error can say which it was.
    private static let keptSeconds: Int64 = 30 * 24 * 3600

    private let database: Database
    private var throttles: [String: GuessThrottle] = [:]

    init(database: Database, registry: Registry) throws {
        self.database = database
        try database.load { database in
            for row in try database.run(
                "SELECT bundle_id, wrong_guesses, last_wrong_guess FROM apps WHERE wrong_guesses != 0")
            {
                throttles[try row[0].decode()] = GuessThrottle(
                    wrongGuesses: try row[1].decode(), lastWrongGuess: try row[2].decode())
            }
        }
        registry.appChanges.subscribe(self) { keys, change in
            if change.new == nil { keys.forgiveGuesses(for: change.bundleID) }
        }
    }

    /// Returns the key, for a person to type, and when it expires.
    func issue(_ kind: Kind, for bundleID: String, user: String, lifetime: Duration) async throws -> IssuedKey {
        let code = TypedCode(groups: Self.keyGroups)
        let record = Record(
            hash: try code.hash(for: "\(kind.rawValue) \(bundleID)"), user: user,
            expires: wallClock + lifetime.components.seconds, spentBy: nil)
        try await add(record, for: bundleID, usingReserve: kind == .unlock)
        return IssuedKey(key: code.formatted, expires: Date(timeIntervalSince1970: Double(record.expires)))
    }

    /// A grant is never sent anywhere: it is found again by the public key that it was made for.
    func grant(to publicKey: [UInt8], for bundleID: String, user: String) async throws {
        let record = Record(
            hash: try Self.grantHash(for: bundleID, publicKey: publicKey), user: user,
            expires: wallClock + Limits.person.components.seconds, spentBy: nil)
        try await add(record, for: bundleID, usingReserve: false)
    }

    static func grantHash(for bundleID: String, publicKey: [UInt8]) throws -> [UInt8] {
        try Digest.hmac(Array("grant \(bundleID)".utf8), key: Secret(publicKey))
    }

    /// The key that a person has typed. A wrong one slows the next guess.
    func find(_ kind: Kind, typed: String, for bundleID: String) async throws -> Record {
        guard let code = TypedCode(typed, groups: Self.keyGroups) else {
            throw kind.refusal("is not three groups of five letters and digits", for: bundleID)
        }
        let wait = throttles[bundleID]?.wait(at: wallClock) ?? 0
        guard wait == 0 else {
            throw AppKineticsError(
                .invalidAccessKey,
                "There have been too many wrong \(kind.rawValue)s for \(bundleID). Try again in \(wait) s, or issue a new key."
            )
        }
        if let key = try await find(hash: code.hash(for: "\(kind.rawValue) \(bundleID)")) { return key }
        try await countWrongGuess(for: bundleID)
        throw kind.refusal("is wrong", for: bundleID)
    }

    func find(hash: [UInt8]) async throws -> Record? {
        try await database.read { database in
            let rows = try database.run("SELECT user, expires, spent_by FROM access_keys WHERE hash = ?", [.blob(hash)])
            return try rows.first.map { row in
                Record(
                    hash: hash, user: try row[0].decode(), expires: try row[1].decode(),
                    spentBy: row[2].bytes.map(Array.init))
            }
        }
    }

    /// Changes memory alone, to follow a write that has cleared the count.
    func forgiveGuesses(for bundleID: String) { throttles[bundleID] = nil }

    private func add(_ key: Record, for bundleID: String, usingReserve: Bool) async throws {
        try await database.write(usingReserve: usingReserve) { database in
            try database.run("DELETE FROM access_keys WHERE expires < ?", [.integer(wallClock - Self.keptSeconds)])
            try database.run(
                "INSERT OR REPLACE INTO access_keys VALUES (?, ?, ?, ?, NULL)",
                [.blob(key.hash), .string(bundleID), .string(key.user), .integer(key.expires)])
            try database.run("UPDATE apps SET wrong_guesses = 0 WHERE bundle_id = ?", [.string(bundleID)])
        }
        forgiveGuesses(for: bundleID)
    }

    /// Memory comes first here, so that a full disk does not make guessing free.
    private func countWrongGuess(for bundleID: String) async throws {
        let throttle = GuessThrottle(
            wrongGuesses: (throttles[bundleID]?.wrongGuesses ?? 0) + 1, lastWrongGuess: wallClock)
        throttles[bundleID] = throttle
        try await database.write {
            try $0.run(
                "UPDATE apps SET wrong_guesses = ?, last_wrong_guess = ? WHERE bundle_id = ?",
                [.integer(Int64(throttle.wrongGuesses)), .integer(throttle.lastWrongGuess), .string(bundleID)])
        }
    }
}
