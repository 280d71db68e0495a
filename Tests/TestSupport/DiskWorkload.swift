import CSQLite
import FoundationEssentials
import Glibc
import KineticsContainer
import KineticsCrypto
import KineticsSQLite
import KineticsSystem

/// Seeded changes to a secure store. `disk-writer` makes them under power cuts, and the test makes them undisturbed to
/// learn what each should leave.
package final class DiskWorkload {
    package enum Kind: String, CaseIterable, Sendable {
        case files, handle
        case deleteJournal, truncateJournal, persistJournal, wal
        /// The journal then stays open from one transaction to the next.
        case exclusiveJournal
        /// With `synchronous = NORMAL`, under which SQLite promises a sound database but not the last commits.
        case lazyWAL

        fileprivate var pragmas: String? {
            switch self {
            case .files, .handle: nil
            case .deleteJournal: "PRAGMA journal_mode = DELETE"
            case .truncateJournal: "PRAGMA journal_mode = TRUNCATE"
            case .persistJournal: "PRAGMA journal_mode = PERSIST"
            case .exclusiveJournal: "PRAGMA locking_mode = EXCLUSIVE"
            case .wal: "PRAGMA journal_mode = WAL"
            case .lazyWAL: "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL"
            }
        }
    }

    /// Each file's contents by its path, or each row's by its key. Folders are empty, with a slash after their names.
    package typealias State = [String: Data]

    private static let names: [String] = ["a", "b", String(repeating: "n", count: 200)]
    private static let sizes: [Int] = [0, 1, 300, 481, 482, 483, 4068, 9000]

    private let kind: Kind
    private let store: FileStore
    private var random: SeededGenerator
    private var handle: OpenFile?
    private var database: SQLiteConnection?

    package init(_ kind: Kind, in folder: String, seed: UInt64) throws {
        self.kind = kind
        store = try FileStore(folder: folder, key: ContainerKey(secret: Secret(Array(1...32))))
        random = SeededGenerator(state: seed)
    }

    /// Makes the next change, and returns whether all so far has been promised to be on the disk.
    package func step() throws -> Bool {
        switch kind {
        case .files: try changeFiles()
        case .handle: return try changeHandle()
        default: try changeDatabase()
        }
        return kind != .lazyWAL
    }

    /// Reads everything that the store holds, and throws if any of it does not open.
    package func state() throws -> State {
        guard kind.pragmas != nil else { return try tree(SecurePath("")) }
        let database = try self.database ?? store.openDatabase(SecurePath("db"))
        guard try database.run("PRAGMA integrity_check") == [["ok"]] else { return ["unsound": Data()] }
        // A snapshot reads the free pages too. It needs a connection of its own, which an exclusive one keeps out.
        if self.database == nil { _ = try store.open(SecurePath("db")).data() }
        guard try !database.run("SELECT 1 FROM sqlite_schema").isEmpty else { return [:] }
        let rows = try database.run("SELECT CAST(key AS TEXT), CAST(body AS BLOB) FROM t")
        return State(uniqueKeysWithValues: rows.map { ($0[0].string ?? "", $0[1].bytes ?? Data()) })
    }

    private func changeFiles() throws {
        let path = try randomPath()
        let other = try randomPath()
        let contents = randomContents()
        let choice = number(below: 8)
        // A change that the tree does not allow, such as a move of nothing, is refused alike in both runs.
        _ = try ignoring(ENOENT, EEXIST, ENOTDIR, EISDIR, EINVAL) {
            switch choice {
            case 0: try store.remove(path)
            case 1: try store.move(path, to: other, replacing: true)
            case 2 where path.names[0] != other.names[0]: try store.copy(path, to: other)
            case 3: try store.makeFolder(path, intermediates: true)
            default: try store.write(to: path) { try contents.withUnsafeBytes($0.write) }
            }
        }
    }

    private func changeHandle() throws -> Bool {
        let path = try SecurePath("log")
        guard let file = handle else {
            _ = try store.open(path, for: .appending)
            handle = try store.open(path, for: .updating)
            return false
        }
        let size = try file.size
        switch number(below: 8) {
        case 0, 1, 2:
            try file.sync()
            return true
        case 3: try file.truncate(to: size - number(below: size / 2 + 1))
        case let choice:
            try file.seek(to: choice == 4 ? number(below: size + 1) : size)
            try randomContents().withUnsafeBytes(file.write)
        }
        return false
    }

    private func changeDatabase() throws {
        let database = try self.database ?? store.openDatabase(SecurePath("db"))
        if self.database == nil {
            self.database = database
            // With so small a cache, pages reach the files in the middle of a transaction.
            try database.run("\(kind.pragmas ?? ""); PRAGMA cache_size = 2; PRAGMA wal_autocheckpoint = 30")
            try database.run("CREATE TABLE IF NOT EXISTS t (key INTEGER PRIMARY KEY, body TEXT)")
        }
        let inserts = (0...number(below: 6)).map { _ in
            "INSERT OR REPLACE INTO t VALUES (\(number(below: 30)), printf('%.\(number(below: 9000))c', '\(number(below: 10))'))"
        }.joined(separator: "; ")
        switch number(below: 10) {
        case 0: try database.run("VACUUM")
        case 1: try database.run("BEGIN; DELETE FROM t WHERE key % 2; \(inserts); ROLLBACK")
        case 2: try database.run("DELETE FROM t WHERE key % 3 = \(number(below: 3))")
        case 3 where canRollBackToSavepoint:
            try database.run("BEGIN; SAVEPOINT a; \(inserts); ROLLBACK TO a; UPDATE t SET body = body || 'x'; COMMIT")
        case 4: self.database = nil
        default: try database.run("BEGIN; \(inserts); COMMIT")
        }
    }

    /// Before 3.50.2, SQLite itself may then write WAL frames without checksums, and lose the commit in any crash.
    private var canRollBackToSavepoint: Bool {
        (kind != .wal && kind != .lazyWAL) || sqlite3_libversion_number() >= 3_050_002
    }

    private func tree(_ folder: SecurePath) throws -> State {
        var state = State()
        for item in try store.list(folder) {
            let path = try folder.appending(item.name)
            if item.isFolder {
                state["\(path)/"] = Data()
                state.merge(try tree(path)) { first, _ in first }
            } else {
                state[path.description] = try store.open(path, for: .reading).read(upTo: .max)
            }
        }
        return state
    }

    private func number(below bound: Int) -> Int { Int.random(in: 0..<bound, using: &random) }

    private func randomPath() throws -> SecurePath {
        try SecurePath((0...number(below: 2)).map { _ in Self.names[number(below: 3)] }.joined(separator: "/"))
    }

    /// It has no zeros, so that bytes which were never written cannot pass for it.
    private func randomContents() -> Data {
        Data(repeating: UInt8(1 + number(below: 255)), count: Self.sizes[number(below: Self.sizes.count)])
    }
}
