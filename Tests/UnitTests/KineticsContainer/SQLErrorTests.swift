import KineticsContainer
import KineticsCrypto
import KineticsModel
import XCTest

final class SQLErrorTests: XCTestCase {
    func testRefusedStatementIsNotWordedAsADamagedFile() throws {
        let store = try FileStore(folder: makeScratchFolder(), key: ContainerKey(secret: .random()))
        let database = try store.openDatabase(SecurePath("a.db"))
        try database.run("CREATE TABLE t (name TEXT UNIQUE); INSERT INTO t VALUES ('hunter')")
        let causes = [
            "INSERT INTO t VALUES ('hunter')": "UNIQUE constraint failed: t.name", "SELECT * FROM u": "no such table",
        ]
        for (sql, cause) in causes {
            let message = assertThrows(.sqlError) { try database.run(sql) }
            assertContains(message, "refused a statement")
            assertContains(message, cause)
            XCTAssertFalse(message.contains("Cannot use") || message.contains("hunter"), message)
        }
    }
}
