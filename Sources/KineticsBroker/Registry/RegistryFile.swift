import CSQLite
import Glibc
import KineticsContainer
import KineticsModel
import KineticsSQLite
import KineticsSystem

/// Opens the registry's database, creating or migrating it as needed. One that cannot be used is left as it is.
enum RegistryFile {
    static let name: String = Backup.registryName

    /// Migration N takes the file from version N - 1 to N. Once released, an entry never changes.
    private static let migrations: [String] = [
        """
        CREATE TABLE settings (name TEXT PRIMARY KEY, value BLOB NOT NULL) STRICT;
        CREATE TABLE apps (
            bundle_id TEXT PRIMARY KEY, registration BLOB NOT NULL,
            user TEXT, identity_key BLOB, channel_key BLOB, standing BLOB,
            wrong_guesses INTEGER NOT NULL DEFAULT 0, last_wrong_guess INTEGER NOT NULL DEFAULT 0) STRICT;
        CREATE TABLE access_keys (
            hash BLOB PRIMARY KEY, bundle_id TEXT NOT NULL REFERENCES apps ON DELETE CASCADE,
            user TEXT NOT NULL, expires INTEGER NOT NULL, spent_by BLOB) STRICT;
        CREATE TABLE audit (
            id INTEGER PRIMARY KEY, time INTEGER NOT NULL, event TEXT NOT NULL, app TEXT, detail TEXT NOT NULL) STRICT;
        """
    ]

    /// "AKRG".
    private static let applicationID: Int64 = 0x414B_5247

    /// `folder` is the file's, and must stay open as long as the database. `populate` fills a new one before it gets
    /// its name.
    static func open(_ path: String, in folder: Descriptor, populate: (SQLiteConnection) throws -> Void) throws
        -> SQLiteConnection
    {
        let name = Path.name(of: path)
        let label = "the registry \(path.quoted)"
        if try Files.status(name, in: folder) == nil {
            let staged = name + ".new"
            for leftover in [staged, staged + "-journal", name + "-wal"] { try Files.remove(leftover, in: folder) }
            _ = try Files.open(staged, O_WRONLY | O_CREAT, in: folder)
            do {
                let database = try SQLiteConnection.plain(staged, in: folder, calling: label)
                try database.execute(script: "PRAGMA application_id = \(applicationID)")
                try migrate(database, from: 0)
                try populate(database)
            }
            try Files.rename(staged, to: name, in: folder)
            try folder.sync()
        }
        let damage = AppKineticsError(.damaged, "Cannot use \(label): it is damaged. It was left as it is.")
        // SQLite would take an empty file for a new database, and delete its WAL.
        guard try Files.status(name, in: folder)?.size != 0 else { throw damage }
        let database = try SQLiteConnection.plain(name, in: folder, calling: label)
        // A start that finds damage must not write the WAL into the file.
        ak_checkpoint_on_close(database.handle, false)
        // Exclusive locking needs no shared-memory file, which a full disk could not make.
        try database.execute(
            script: "PRAGMA locking_mode = EXCLUSIVE; PRAGMA cache_size = -256; PRAGMA foreign_keys = ON")
        let version = Int(try database.run("PRAGMA user_version")[0][0].integer ?? 0)
        guard version <= migrations.count else {
            throw AppKineticsError.newerFormat("The registry \(path.quoted)", version: version)
        }
        guard version > 0, try database.run("PRAGMA application_id") == [[.integer(applicationID)]],
            try database.run("PRAGMA integrity_check") == [["ok"]]
        else { throw damage }
        try database.execute(
            script: "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 200")
        try migrate(database, from: version)
        return database
    }

    /// For the last reference to a database that has served. Its WAL is folded in and removed.
    static func close(_ database: SQLiteConnection) { ak_checkpoint_on_close(database.handle, true) }

    static func copy(_ database: SQLiteConnection, into folder: Descriptor) throws {
        // SQLite would make the file as the umask has it.
        _ = try Files.open(name, O_WRONLY | O_CREAT | O_EXCL, in: folder)
        try withExtendedLifetime(folder) {
            _ = try database.run("VACUUM INTO ?", [.string("\(folder.shortPath)/./\(name)")])
        }
    }

    private static func migrate(_ database: SQLiteConnection, from version: Int) throws {
        for (index, script) in migrations.enumerated().dropFirst(version) {
            try database.transaction { try database.execute(script: "\(script)\nPRAGMA user_version = \(index + 1)") }
        }
    }
}
