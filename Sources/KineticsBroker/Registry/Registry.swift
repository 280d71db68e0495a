import FoundationEssentials
import KineticsCatalog
import KineticsContainer
import KineticsCrypto
import KineticsModel
import KineticsProtocol
import KineticsSQLite
import KineticsSystem

/// The broker's durable state. Reads come from memory, so that no SQL lies on the relay path, and a change is on disk
/// before memory has it. Apart from `withDatabase`, use it under the loop's lock.
final class Registry: @unchecked Sendable {
    static let developmentOnRealHome: AppKineticsError = AppKineticsError(
        .notAllowed,
        "--dev needs no password, so it is refused on a real home. Use a new folder: appkinetics run --dev -- COMMAND")
    /// Spent and expired keys are kept this long, so that an error can say which it was.
    private static let keyMemorySeconds: Int64 = 30 * 24 * 3600

    private static let reserveName: String = "reserve"
    private static let reserveSize: Int = 128 << 10

    let brokerKey: KeyPair
    private(set) var apps: [String: AppRecord] = [:]
    private let home: Home
    private let folder: Descriptor
    /// It is not the data folder where the registry is a link.
    private let databaseFolder: Descriptor
    private let databaseLock: RecursiveLock = RecursiveLock()
    private var database: SQLiteConnection?

    init(home: Home, isDevelopment: Bool, hasKeyring: Bool) throws {
        let path = home.data
        (self.home, folder) = (home, try Files.openFolder(path))
        try Files.checkLeadsSomewhere(home.registry)
        let file = try Files.destination(of: home.registry)
        databaseFolder = try Files.openFolder(Path.parent(of: file))
        do {
            let database = try RegistryFile.open(file, in: databaseFolder) { database in
                if isDevelopment, hasKeyring { throw Self.developmentOnRealHome }
                try database.setSetting("brokerKey", Data(Secret.random().bytes))
                try database.setSetting("development", isDevelopment)
            }
            guard let key: Data = try database.setting("brokerKey") else {
                throw AppKineticsError(.damaged, "The registry has lost the broker's key.")
            }
            if try database.setting("development") != isDevelopment {
                throw isDevelopment
                    ? Self.developmentOnRealHome
                    : AppKineticsError(
                        .notAllowed,
                        "\(path.quoted) belongs to a development home, which has no password. Start it with --dev, or use another folder."
                    )
            }
            brokerKey = try KeyPair(privateKey: Secret(key))
            self.database = database
            try loadApps(from: database)
            refillReserve()
        } catch {
            throw Self.explained(error, in: home)
        }
    }

    func close() { databaseLock.withLock { database.take().map(RegistryFile.close) } }

    /// Nil where it was never set.
    func setting<Content: Decodable>(_ name: String) throws -> Content? {
        do { return try withDatabase { try $0.setting(name) } } catch { throw Self.explained(error, in: home) }
    }

    /// Adds the way out to an error that means damage, whether SQLite found it or a row does not decode.
    private static func explained(_ error: any Error, in home: Home) -> AppKineticsError {
        let error = AppKineticsError(wrapping: error)
        guard [.damaged, .invalidParams].contains(error.code) else { return error }
        let cause = error.code == .damaged ? error.message : "A row of the registry is damaged. It was left as it is."
        return AppKineticsError(
            .damaged,
            "\(cause)\nTo start again, move \(RegistryFile.name)* out of \(home.data.quoted). Then register and activate the apps again: they keep their data. Or reset the home, and restore a backup."
        )
    }

    /// Safe on any thread, and within itself.
    @discardableResult
    func withDatabase<Result>(_ body: (SQLiteConnection) throws -> Result) throws -> Result {
        try databaseLock.withLock {
            guard let database else { throw AppKineticsError(.brokerUnavailable, "The broker is stopping.") }
            return try body(database)
        }
    }

    /// Runs a change that must work on a full disk, giving up the space that was set aside if it has to.
    func usingReserve(_ isWorthIt: Bool = true, _ change: () throws -> Void) throws {
        do {
            try change()
        } catch let error as AppKineticsError where error.code == .ioError && isWorthIt {
            try Files.remove(Self.reserveName, in: folder)
            try change()
        }
    }

    /// It is random, so that a file system which compresses still gives it room.
    private func refillReserve() {
        guard (try? Files.status(Self.reserveName, in: folder))?.size != Self.reserveSize else { return }
        try? Files.replace(Self.reserveName, in: folder, with: randomBytes(Self.reserveSize))
    }

    // MARK: Apps

    func app(_ bundleID: String) throws -> AppRecord {
        if let app = apps[bundleID] { return app }
        if (try? Identifier.checkBundleID(bundleID)) != nil,
            (try? Container(bundleID: bundleID, in: home).exists) == true
        {
            throw AppKineticsError(
                .applicationNotFound,
                "No app \(bundleID.quoted) is registered, but its container is here, and keeps its data.\nTo get it back, activate the app again after: appkinetics app register --bundle-id \(bundleID)"
            )
        }
        let hint = bundleID.nearest(among: apps.keys).map { " Did you mean \($0)?" } ?? ""
        throw AppKineticsError(
            .applicationNotFound,
            "No app \(bundleID.quoted) is registered.\(hint)\nSee the apps with: appkinetics app list")
    }

    /// The app with this bundle ID, or else with this URL scheme. With a colon after it, it can only be a scheme.
    func app(at address: String) throws -> AppRecord {
        let scheme = URLScheme.bare(address)
        if let app = apps[address] ?? owner(ofScheme: scheme) { return app }
        guard scheme != address || URLScheme.isShared(scheme) else { return try app(address) }
        let cause =
            URLScheme.isShared(scheme)
            ? "All apps share the URL scheme \(scheme.quoted), so it names none."
            : "No app owns the URL scheme \(scheme.quoted)."
        throw AppKineticsError(
            .applicationNotFound,
            "\(cause)\nGive an app a scheme with: appkinetics app register --bundle-id ID --scheme NAME")
    }

    func owner(ofScheme scheme: String) -> AppRecord? {
        let lower = scheme.lowercased()
        return URLScheme.isShared(lower)
            ? nil : apps.values.first { $0.registration.urlSchemes.contains { $0.lowercased() == lower } }
    }

    func register(_ registration: AppRegistration) throws {
        try withDatabase {
            try $0.run(
                "INSERT INTO apps (bundle_id, registration) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET registration = ?2",
                [.string(registration.bundleID), .blob([UInt8](cbor: registration))])
        }
        apps[registration.bundleID, default: AppRecord(registration: registration)].registration = registration
    }

    func remove(_ bundleID: String) throws {
        try withDatabase { try $0.run("DELETE FROM apps WHERE bundle_id = ?", [.string(bundleID)]) }
        apps[bundleID] = nil
    }

    func activate(_ bundleID: String, _ activation: Activation, spending keyHash: [UInt8]?, by instance: RandomID)
        throws
    {
        try withDatabase { database in
            try database.transaction {
                try database.spend(keyHash, by: instance)
                try database.run(
                    "UPDATE apps SET user = ?, identity_key = ?, channel_key = ?, wrong_guesses = 0 WHERE bundle_id = ?",
                    [
                        .string(activation.user), .blob(activation.identityKey), .blob(activation.channelKey),
                        .string(bundleID),
                    ])
            }
        }
        apps[bundleID]?.activation = activation
        apps[bundleID]?.throttle = GuessThrottle()
    }

    /// Memory comes first here: the container is gone whether or not this can be written.
    func deactivate(_ bundleIDs: [String]) throws {
        for bundleID in bundleIDs {
            apps[bundleID]?.activation = nil
            apps[bundleID]?.standing = Standing()
        }
        let sql =
            "UPDATE apps SET user = NULL, identity_key = NULL, channel_key = NULL, standing = NULL WHERE bundle_id = ?"
        try withDatabase { database in
            try database.transaction {
                for bundleID in bundleIDs { try database.run(sql, [.string(bundleID)]) }
            }
        }
    }

    func changeStanding(
        of bundleID: String, spending keyHash: [UInt8]? = nil, by instance: RandomID = RandomID(),
        _ change: (inout Standing) throws -> Void
    ) throws {
        var standing = try app(bundleID).standing
        try change(&standing)
        try withDatabase { database in
            try database.transaction {
                try database.spend(keyHash, by: instance)
                try database.run(
                    "UPDATE apps SET standing = ? WHERE bundle_id = ?",
                    [.blob([UInt8](cbor: standing)), .string(bundleID)])
            }
        }
        apps[bundleID]?.standing = standing
    }

    private func loadApps(from database: SQLiteConnection) throws {
        for row in try database.run(
            "SELECT registration, user, identity_key, channel_key, wrong_guesses, last_wrong_guess, standing FROM apps")
        {
            var app = AppRecord(
                registration: try row[0].blob.decodeCBOR(),
                activation: row[1].string.map {
                    Activation(user: $0, identityKey: row[2].blob, channelKey: row[3].blob)
                },
                throttle: GuessThrottle(wrongGuesses: try row[4].decode(), lastWrongGuess: try row[5].decode()))
            if row[6] != .null { app.standing = try row[6].blob.decodeCBOR() }
            apps[app.bundleID] = app
        }
    }

    // MARK: Access keys

    func add(_ key: AccessKeyRecord, for bundleID: String) throws {
        try withDatabase { database in
            try database.transaction {
                try database.run(
                    "DELETE FROM access_keys WHERE expires < ?", [.integer(wallClock - Self.keyMemorySeconds)])
                try database.run(
                    "INSERT OR REPLACE INTO access_keys VALUES (?, ?, ?, ?, NULL)",
                    [.blob(key.hash), .string(bundleID), .string(key.user), .integer(key.expires)])
                try database.run("UPDATE apps SET wrong_guesses = 0 WHERE bundle_id = ?", [.string(bundleID)])
            }
        }
        apps[bundleID]?.throttle = GuessThrottle()
    }

    func accessKey(hash: [UInt8]) throws -> AccessKeyRecord? {
        try withDatabase { try $0.run("SELECT user, expires, spent_by FROM access_keys WHERE hash = ?", [.blob(hash)]) }
            .first.map {
                AccessKeyRecord(
                    hash: hash, user: try $0[0].decode(), expires: try $0[1].decode(),
                    spentBy: $0[2].bytes.map(Array.init))
            }
    }

    /// Memory comes first here, so that a full disk does not make guessing free.
    func countWrongGuess(for bundleID: String) throws {
        let throttle = GuessThrottle(
            wrongGuesses: try app(bundleID).throttle.wrongGuesses + 1, lastWrongGuess: wallClock)
        apps[bundleID]?.throttle = throttle
        try withDatabase {
            try $0.run(
                "UPDATE apps SET wrong_guesses = ?, last_wrong_guess = ? WHERE bundle_id = ?",
                [.integer(Int64(throttle.wrongGuesses)), .integer(throttle.lastWrongGuess), .string(bundleID)])
        }
    }
}

extension SQLiteConnection {
    func setting<Content: Decodable>(_ name: String) throws -> Content? {
        try run("SELECT value FROM settings WHERE name = ?", [.string(name)]).first.map { try $0[0].blob.decodeCBOR() }
    }

    fileprivate func spend(_ keyHash: [UInt8]?, by instance: RandomID) throws {
        if let keyHash {
            try run("UPDATE access_keys SET spent_by = ? WHERE hash = ?", [.blob(instance.bytes), .blob(keyHash)])
        }
    }

    func setSetting(_ name: String, _ content: some Encodable) throws {
        try run("INSERT OR REPLACE INTO settings VALUES (?, ?)", [.string(name), .blob([UInt8](cbor: content))])
    }
}

extension Value {
    static func blob(_ bytes: [UInt8]) -> Value { .bytes(Data(bytes)) }

    var blob: [UInt8] { bytes.map(Array.init) ?? [] }
}
