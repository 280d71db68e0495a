import FoundationEssentials
import KineticsCrypto
import KineticsModel
import KineticsProtocol
import KineticsSQLite
import KineticsSystem

/// The registry's file while a broker has it. The stores keep their contents in memory, and write here first.
final class Database: Sendable {
    static let developmentOnRealHome: AppKineticsError = AppKineticsError(
        .notAllowed,
        "--dev needs no password, so it is refused on a real home. Use a new folder: appkinetics run --dev -- COMMAND")

    private static let reserveName: String = "reserve"
    private static let reserveSize: Int = 128 << 10

    let brokerKey: KeyPair
    let disk: Disk
    private let home: Home
    private let folder: Descriptor
    /// It is not the data folder where the registry is a link.
    private let databaseFolder: Descriptor
    private let connection: Guarded<SQLiteConnection?>

    init(home: Home, disk: Disk, isDevelopment: Bool, hasKeyring: Bool) throws {
        self.home = home
        self.disk = disk
        folder = try Files.openFolder(home.data)
        try Files.checkIsNoBrokenLink(home.registry)
        let file = try Files.destination(of: home.registry)
        databaseFolder = try Files.openFolder(Path.parent(of: file))
        do {
            let opened = try RegistryFile.open(file, in: databaseFolder) { fresh in
                if isDevelopment, hasKeyring { throw Self.developmentOnRealHome }
                try fresh.setSetting("brokerKey", Data(Secret.random().bytes))
                try fresh.setSetting("development", isDevelopment)
            }
            guard let key: Data = try opened.setting("brokerKey") else {
                throw AppKineticsError(.damaged, "The registry has lost the broker's key.")
            }
            if try opened.setting("development") != isDevelopment {
                if isDevelopment { throw Self.developmentOnRealHome }
                throw AppKineticsError(
                    .notAllowed,
                    "\(home.data.quoted) belongs to a development home, which has no password. Start it with --dev, or use another folder."
                )
            }
            brokerKey = try KeyPair(privateKey: Secret(key))
            connection = Guarded(opened)
        } catch {
            throw Self.explained(error, in: home)
        }
    }

    func close() {
        connection.withLock { $0.take().map(RegistryFile.close) }
    }

    /// For a store that is being made, before the broker serves anyone.
    func load<Result>(_ body: (SQLiteConnection) throws -> Result) throws -> Result {
        do {
            return try useAndWait(body)
        } catch {
            throw Self.explained(error, in: home)
        }
    }

    func read<Result: Sendable>(_ body: @escaping @Sendable (SQLiteConnection) throws -> Result) async throws -> Result
    {
        try await disk.run { [self] in try useAndWait(body) }
    }

    /// Runs one transaction, and returns once it is durable. Call it within a turn to change the home.
    ///
    /// With `usingReserve`, a change that must work on a full disk gives up the space that was set aside if it has to.
    func write(usingReserve: Bool = false, _ body: @escaping @Sendable (SQLiteConnection) throws -> Void) async throws {
        try await disk.write { [self] in
            try useAndWait { database in
                do {
                    try database.transaction { try body(database) }
                } catch let error as AppKineticsError where error.code == .ioError && usingReserve {
                    try Files.remove(Self.reserveName, in: folder)
                    try database.transaction { try body(database) }
                }
            }
        }
    }

    /// It blocks, so it is not for the loop.
    func useAndWait<Result>(_ body: (SQLiteConnection) throws -> Result) throws -> Result {
        try connection.withLock { database in
            guard let database else { throw Disk.stopping }
            return try body(database)
        }
    }

    /// The reserve is random, so that a file system which compresses still gives it room.
    func refillReserve() {
        guard (try? Files.status(Self.reserveName, in: folder))?.size != Self.reserveSize else { return }
        try? Files.replace(Self.reserveName, in: folder, with: randomBytes(Self.reserveSize))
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
}

extension SQLiteConnection {
    /// Nil where it was never set.
    func setting<Content: Decodable>(_ name: String) throws -> Content? {
        try run("SELECT value FROM settings WHERE name = ?", [.string(name)]).first.map { try $0[0].blob.decodeCBOR() }
    }

    func setSetting(_ name: String, _ content: some Encodable) throws {
        try setSetting(name, encoded: [UInt8](cbor: content))
    }

    func setSetting(_ name: String, encoded: [UInt8]) throws {
        try run("INSERT OR REPLACE INTO settings VALUES (?, ?)", [.string(name), .blob(encoded)])
    }
}

extension Value {
    static func blob(_ bytes: [UInt8]) -> Value { .bytes(Data(bytes)) }

    var blob: [UInt8] { bytes.map(Array.init) ?? [] }
}
