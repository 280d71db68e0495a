import Glibc
import KineticsContainer
import KineticsCrypto
import KineticsModel
import KineticsSQLite
import KineticsSystem
import XCTest

/// What a crash leaves of a journal, a WAL or a file that is appended to.
final class TornLogTests: XCTestCase {
    private let key: ContainerKey = ContainerKey(secret: .random())
    private let rows: String = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 50)"

    func testUnsyncedTailThatIsCutOffIsNoDamage() throws {
        for mode in ["WAL", "DELETE"] {
            let (folder, database) = try makeDatabase(mode: mode)
            let before = try storedFiles(in: folder)
            try database.run(
                "PRAGMA cache_size = \(mode == "WAL" ? 5 : 500); BEGIN; UPDATE t SET body = zeroblob(9000)")
            let log = try XCTUnwrap(storedFiles(in: folder).first { $0.value.count > before[$0.key]?.count ?? 0 })
            let crashed = try copy(folder, replacing: log.key, with: log.value.dropLast(4096))
            XCTAssertEqual(try open(crashed).run("SELECT count(*), sum(length(body)) FROM t"), [[50, 100_000]], mode)
        }
    }

    func testNextCommitLeavesTheSyncedBytesOfTheWALAlone() throws {
        let (folder, database) = try makeDatabase(mode: "WAL")
        for _ in 0..<5 {
            let log = try largestFile(in: folder)
            try database.run("INSERT INTO t VALUES (1)")
            let longer = try XCTUnwrap(storedFiles(in: folder)[log.name])
            XCTAssertGreaterThan(longer.count, log.bytes.count)
            XCTAssertTrue(longer[4096...].starts(with: log.bytes[4096...]))
        }
    }

    func testChangedByteInASyncedCommitIsStillDamage() throws {
        let (folder, database) = try makeDatabase(mode: "WAL")
        let log = try largestFile(in: folder)
        for index in [4200, log.bytes.count / 2, log.bytes.count - 1] {
            let crashed = try copy(folder, replacing: log.name, with: log.bytes.flippingBit(at: index))
            assertThrows(.damaged) { try open(crashed).run("SELECT count(*) FROM t") }
        }
        withExtendedLifetime(database) {}
    }

    func testAppendThatNeverReachedTheDiskLeavesWhatWasSynced() throws {
        let folder = try makeScratchFolder()
        let file = try FileStore(folder: folder, key: key).open(SecurePath("log"), for: .appending)
        let synced = randomBytes(10_000)
        try synced.withUnsafeBytes(file.write)
        try file.sync()
        let old = try largestFile(in: folder)
        try randomBytes(20_000).withUnsafeBytes(file.write)
        // The new length is on the disk, and none of the pages that it counts.
        let crashed = try copy(
            folder, replacing: old.name, with: largestFile(in: folder).bytes[..<4096] + old.bytes[4096...])
        let recovered = try FileStore(folder: crashed, key: key)
        try [UInt8](repeating: 7, count: 1).withUnsafeBytes(recovered.open(SecurePath("log"), for: .appending).write)
        XCTAssertTrue(try Array(recovered.open(SecurePath("log")).data()) == synced + [7])
        withExtendedLifetime(file) {}
    }

    func testFolderWithADatabaseAndItsLogCanBeReadAndCopied() throws {
        for (mode, log) in [("PERSIST", "a/db-journal"), ("WAL", "a/db-wal")] {
            let store = try FileStore(folder: makeScratchFolder(), key: key)
            let database = try store.openDatabase(SecurePath("a/db"))
            try database.run("PRAGMA journal_mode = \(mode); CREATE TABLE t (body); INSERT INTO t VALUES (7)")
            XCTAssertGreaterThan(try store.open(SecurePath(log)).size, 0)
            try store.copy(SecurePath("a"), to: SecurePath("b"))
            XCTAssertEqual(try store.openDatabase(SecurePath("b/db")).run("SELECT * FROM t"), [[7]], mode)
            withExtendedLifetime(database) {}
        }
    }

    private func makeDatabase(mode: String) throws -> (folder: String, database: SQLiteConnection) {
        let folder = try makeScratchFolder()
        let store = try FileStore(folder: folder, key: key)
        let database = try store.openDatabase(SecurePath("db"))
        try database.run("PRAGMA journal_mode = \(mode); CREATE TABLE t (body)")
        try database.run("\(rows) INSERT INTO t SELECT randomblob(2000) FROM n")
        return (folder, database)
    }

    private func open(_ folder: String) throws -> SQLiteConnection {
        try FileStore(folder: folder, key: key).openDatabase(SecurePath("db"))
    }

    private func storedFiles(in folder: String) throws -> [String: [UInt8]] {
        let names = try Files.list(folder + "/files")
        return try Dictionary(
            uniqueKeysWithValues: names.map { ($0, try Files.read("\(folder)/files/\($0)", limit: .max)) })
    }

    private func largestFile(in folder: String) throws -> (name: String, bytes: [UInt8]) {
        let found = try XCTUnwrap(storedFiles(in: folder).max { $0.value.count < $1.value.count })
        return (found.key, found.value)
    }

    /// A copy has no locks, so it is what a crash would leave.
    private func copy(_ folder: String, replacing name: String, with bytes: some Sequence<UInt8>) throws -> String {
        let crashed = try makeScratchFolder()
        try Files.makeFolder(crashed + "/files")
        for (each, contents) in try storedFiles(in: folder) {
            try Files.replace("\(crashed)/files/\(each)", with: each == name ? Array(bytes) : contents)
        }
        return crashed
    }
}
