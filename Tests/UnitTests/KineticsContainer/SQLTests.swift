import CSQLite
import Glibc
import KineticsContainer
import KineticsCrypto
import KineticsModel
import KineticsSQLite
import KineticsSystem
import XCTest

final class SQLTests: XCTestCase {
    private let marker: String = "plain-text-marker"
    private let fill: String = """
        CREATE TABLE t (body TEXT);
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3000)
        INSERT INTO t SELECT 'plain-text-marker' || hex(randomblob(300)) FROM n
        """

    func testRandomSQLGivesWhatPlainSQLiteGives() throws {
        for (seed, setup) in ["journal_mode = DELETE", "journal_mode = WAL", "page_size = 16384"].enumerated() {
            let (store, folder) = try makeStore()
            let secure = try [store.openDatabase(SecurePath("a.db")), store.openDatabase(SecurePath("a.db"))]
            let plain = try SQLiteConnection(path: folder + "/plain.db", vfs: "unix", name: "plain")
            try secure[0].run("PRAGMA \(setup)")
            for each in [secure[0], plain] { try each.run("CREATE TABLE t (k INTEGER PRIMARY KEY, v TEXT)") }
            for each in secure + [plain] { try each.run("PRAGMA synchronous = OFF; PRAGMA cache_size = 4") }
            var state = UInt64(seed)
            func next(_ bound: Int) -> Int {
                state = state &* 6_364_136_223_846_793_005 &+ 1_442_695_040_888_963_407
                return Int(state >> 33) % bound
            }
            for step in 0..<400 {
                let key = next(100)
                let text = "printf('%.\(next(9000))c', '\(next(10))')"
                let insert = "INSERT OR REPLACE INTO t VALUES (\(key), \(text))"
                let choices = [
                    insert, insert, insert, "UPDATE t SET v = \(text) WHERE k % 17 = \(key % 17)",
                    "DELETE FROM t WHERE k BETWEEN \(key) AND \(key + 3)", "BEGIN; DELETE FROM t; \(insert); ROLLBACK",
                    "SAVEPOINT a; \(insert); SAVEPOINT b; UPDATE t SET v = k; ROLLBACK TO b; RELEASE a", "VACUUM",
                    "SELECT * FROM t ORDER BY v, k", "SELECT k, length(v) FROM t",
                ]
                let sql = choices[next(choices.count)]
                XCTAssertTrue(try secure[next(2)].run(sql) == plain.run(sql), "\(setup), step \(step): \(sql)")
            }
            XCTAssertTrue(try secure[1].run("SELECT * FROM t") == plain.run("SELECT * FROM t"))
            XCTAssertEqual(try secure[0].run("PRAGMA integrity_check"), [["ok"]])
        }
    }

    func testNoFileEverHoldsPlainText() throws {
        for (mode, log) in [("DELETE", "a.db-journal"), ("WAL", "a.db-wal")] {
            let (store, folder) = try makeStore()
            let database = try store.openDatabase(SecurePath("a.db"))
            try database.run("PRAGMA journal_mode = \(mode); PRAGMA cache_size = 5; PRAGMA temp_store = FILE; \(fill)")
            try database.run("VACUUM INTO '/copy.db'; ATTACH 'more/b.db' AS b; CREATE TABLE b.t AS SELECT * FROM t")
            try database.run("BEGIN; UPDATE main.t SET body = body || 'x'; UPDATE b.t SET body = body || 'y'")
            XCTAssertNotNil(try store.attributes(of: SecurePath(log)))
            // A sorter's file lasts only while its statement runs.
            var sort: OpaquePointer?
            sqlite3_prepare_v2(database.handle, "SELECT body FROM main.t ORDER BY body", -1, &sort, nil)
            XCTAssertEqual(sqlite3_step(sort), SQLITE_ROW)
            let unnamed = try Files.list("/proc/self/fd").map { "/proc/self/fd/" + $0 }.filter {
                (try? Files.readLink($0)).map { $0.hasPrefix(folder) && $0.hasSuffix("(deleted)") } == true
            }
            XCTAssertTrue(try unnamed.contains { try Files.status($0)?.size ?? 0 > 1 << 20 }, "The sort did not spill.")
            for path in try unnamed + files(under: folder) {
                XCTAssertNil(try Data(Files.read(path, limit: 1 << 30)).range(of: Data(marker.utf8)), path)
            }
            sqlite3_finalize(sort)
            try database.run("COMMIT")
            for path in ["copy.db", "more/b.db"] {
                XCTAssertEqual(try store.openDatabase(SecurePath(path)).run("SELECT count(*) FROM t"), [[3000]])
            }
        }
    }

    func testChangedPageIsReported() throws {
        for page in [0, 1, 40] {
            let (store, folder) = try makeStore()
            try store.openDatabase(SecurePath("a.db")).run(fill)
            try spoil(page, of: largestFile(in: folder))
            assertFails(.damaged) { try store.openDatabase(SecurePath("a.db")).run("SELECT max(body) FROM t") }
        }
    }

    func testRecoveryMendsTornPages() throws {
        for mode in ["DELETE", "WAL"] {
            let key = ContainerKey(secret: .random())
            let (store, folder) = try makeStore(key)
            let database = try store.openDatabase(SecurePath("a.db"))
            try database.run("\(fill); DELETE FROM t WHERE rowid > 100")
            let main = try largestFile(in: folder).dropFirst(folder.count)
            try database.run("PRAGMA journal_mode = \(mode); PRAGMA cache_size = 5")
            try database.run("BEGIN; CREATE TABLE u AS SELECT * FROM t; INSERT INTO u SELECT * FROM t")
            if mode == "WAL" { try database.run("COMMIT") }
            // A copy has no locks, so it is what a kill would leave.
            let crashed = try makeStore().folder
            for path in try files(under: folder).map({ $0.dropFirst(folder.count) }) {
                try Files.makeFolder(Path.parent(of: crashed + path))
                try Files.replace(crashed + path, with: Files.read(folder + path, limit: 1 << 30))
            }
            // Page 200 is free, so no journal holds it.
            for page in mode == "WAL" ? [0] : [0, 200] { try spoil(page, of: crashed + main) }
            let recovered = try FileStore(folder: crashed, key: key).openDatabase(SecurePath("a.db"))
            XCTAssertEqual(try recovered.run("SELECT count(*) FROM sqlite_schema"), [[mode == "WAL" ? 2 : 1]])
            XCTAssertEqual(try recovered.run("PRAGMA integrity_check"), [["ok"]])
            XCTAssertGreaterThan(try FileStore(folder: crashed, key: key).open(SecurePath("a.db")).size, 200 * 4096)
        }
    }

    func testSnapshotHoldsWhatIsCommittedAndNoMore() throws {
        let (store, _) = try makeStore()
        let database = try store.openDatabase(SecurePath("a.db"))
        try database.run("PRAGMA journal_mode = WAL; PRAGMA cache_size = 5; \(fill); BEGIN; DELETE FROM t")
        try store.keep(store.open(SecurePath("a.db")), at: SecurePath("b.db"))
        XCTAssertEqual(try store.openDatabase(SecurePath("b.db")).run("SELECT count(*) FROM t"), [[3000]])
    }

    func testRolledBackFramesDoNotOverwriteAnotherWriters() throws {
        let (store, _) = try makeStore()
        let first = try store.openDatabase(SecurePath("a.db"))
        let second = try store.openDatabase(SecurePath("a.db"))
        try first.run("PRAGMA journal_mode = WAL; CREATE TABLE u (body); BEGIN; INSERT INTO u VALUES (zeroblob(30000))")
        XCTAssertEqual(sqlite3_db_cacheflush(first.handle), SQLITE_OK)
        try first.run("ROLLBACK")
        try second.run(fill)
        XCTAssertEqual(try first.run("PRAGMA integrity_check"), [["ok"]])
        XCTAssertEqual(try first.run("SELECT count(*) FROM t"), [[3000]])
    }

    func testClosedStoreFailsWithItsReason() throws {
        let (store, _) = try makeStore()
        let database = try store.openDatabase(SecurePath("a.db"))
        try database.run(fill)
        let raw = try store.openDatabaseHandle("a.db", flags: SQLITE_OPEN_READONLY)
        XCTAssertEqual(sqlite3_exec(raw, "SELECT count(*) FROM t", nil, nil, nil), SQLITE_OK)
        store.close(because: AppKineticsError(.wiped, "Wiped."))
        assertFails(.wiped) { try database.run("SELECT 1") }
        assertFails(.wiped) { try store.openDatabase(SecurePath("a.db")).run("SELECT 1") }
        XCTAssertEqual(sqlite3_exec(raw, "SELECT count(*) FROM t", nil, nil, nil), SQLITE_IOERR)
        XCTAssertEqual(sqlite3_close(raw), SQLITE_OK)
    }

    func testRefusalsKeepValuesOut() throws {
        let database = try makeStore().store.openDatabase(SecurePath("a.db"))
        assertFails(.sqlError) { try database.run("PRAGMA page_size = 1024") }
        assertFails(.sqlError) { try database.run("SELECT 1 '' '\(marker)'") }
        assertFails(.sqlError) { try database.run("SELECT json_extract('{}', ?)", [.string(marker)]) }
        assertFails(.invalidPath) { try database.run("ATTACH '../outside.db' AS b") }
        assertFails(.invalidArgument) { try database.run("SELECT ?, ?", [1]) }
        assertFails(.invalidArgument) { try database.run("SELECT ?; SELECT 2", [1]) }
    }

    private func assertFails(_ code: AppKineticsError.Code, line: UInt = #line, _ body: () throws -> [[Value]]) {
        XCTAssertThrowsError(try body(), line: line) {
            XCTAssertEqual(($0 as? AppKineticsError)?.code, code, "\($0)", line: line)
            XCTAssertFalse("\($0)".contains(marker), line: line)
        }
    }

    private func spoil(_ page: Int, of path: String) throws {
        try randomBytes(16).withUnsafeBytes { try Files.open(path, O_WRONLY).write($0, at: 4096 + page * 4124 + 2000) }
    }

    private func largestFile(in folder: String) throws -> String {
        try XCTUnwrap(files(under: folder).max { try Files.status($0)?.size ?? 0 < Files.status($1)?.size ?? 0 })
    }

    private func files(under folder: String) throws -> [String] {
        try Files.list(folder).map { "\(folder)/\($0)" }.flatMap {
            try Files.status($0)?.isFolder == true ? files(under: $0) : [$0]
        }
    }

    private func makeStore(_ key: ContainerKey? = nil) throws -> (store: FileStore, folder: String) {
        let folder = try Files.makeTemporaryFolder(prefix: "ak-sql-")
        addTeardownBlock { try Files.remove(folder) }
        return (try FileStore(folder: folder, key: key ?? ContainerKey(secret: .random())), folder)
    }
}
