import AppKinetics
import CSQLite
import KineticsSQLite
import KineticsSystem
import XCTest

final class SecureSQLTests: ProductTestCase {
    func testRowsTransactionsAndTheRawHandle() async throws {
        let database = try await makeDatabase(in: addWriterApp(), mode: "DELETE")
        try await database.execute("INSERT INTO rows VALUES (?, ?)", [7, "seven"])
        await expectError(.sqlError, saying: "no such table") {
            try await database.transaction { try $0.execute("DELETE FROM rows; DELETE FROM missing") }
        }
        let rows = try await database.query("SELECT batch, body FROM rows")
        expect(rows.map { [$0[0], $0["body"], $0["missing"]] }, [[7, "seven", Value?.none]])
        expect(try await database.withHandle { sqlite3_last_insert_rowid($0) }, 1)
        await database.close()
        await expectError(.invalidArgument, saying: "closed") { try await database.query("SELECT 1") }
    }

    func testKillLeavesEveryCommittedRow() async throws {
        let app = try await addWriterApp()
        for mode in ["DELETE", "WAL"] {
            try await makeDatabase(in: app, mode: mode).close()
            for round in 1...6 {
                let writer = try startWriter(mode, batches: 1_000_000)
                var lines = try (0..<(3 * round)).map { _ in try writer.readLine() }
                // Work of varying length moves the kill about within the writer's transaction.
                _ = randomBytes(round * 150_000)
                lines += try writer.finish(after: SIGKILL).output.fields(separatedBy: "\n")
                let database = try await app.files.database(at: mode)
                let batches = try await countWholeBatches(database)
                XCTAssertGreaterThanOrEqual(batches, try XCTUnwrap(lines.last.flatMap { Int64($0) }))
                await database.close()
            }
        }
    }

    func testTwoProcessesWriteWhileAThirdReads() async throws {
        let app = try await addWriterApp()
        for mode in ["DELETE", "WAL"] {
            let database = try await makeDatabase(in: app, mode: mode)
            let writers = try (0..<2).map { _ in try startWriter(mode, batches: 40) }
            for _ in 0..<10 {
                for writer in writers { _ = try writer.readLine() }
                _ = try await countWholeBatches(database)
            }
            for writer in writers { _ = try World.succeeded(writer.finish(), ["sql-writer"]) }
            expect(try await countWholeBatches(database), 80)
            await database.close()
        }
    }

    private func addWriterApp() async throws -> Application {
        try world.startBroker()
        try world.addApp(consumer, "--exec", World.program("sql-writer"))
        return try await world.open(consumer)
    }

    private func makeDatabase(in app: Application, mode: String) async throws -> SecureDatabase {
        let database = try await app.files.database(at: mode)
        try await database.execute(
            "PRAGMA journal_mode = \(mode); CREATE TABLE rows (batch INTEGER, body); CREATE INDEX batches ON rows (batch)"
        )
        return database
    }

    private func startWriter(_ path: String, batches: Int) throws -> RunningProcess {
        try world.start(["sql-writer", path, "\(batches)"], variables: ["APPKINETICS_APP": consumer])
    }

    private func countWholeBatches(_ database: SecureDatabase) async throws -> Int64 {
        expect(try await database.query("PRAGMA integrity_check").map(\.values), [["ok"]])
        let row = try await database.query("SELECT max(batch), count(*) FROM rows")[0]
        let batches = try XCTUnwrap(row[0].integer)
        expect(row[1], .integer(20 * batches))
        return batches
    }
}
