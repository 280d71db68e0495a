import AppKinetics
import KineticsContainer
import KineticsProtocol
import KineticsSQLite
import KineticsSystem
import XCTest

final class AuditLogTests: CallingTestCase {
    func testRoutineEntriesPushOutOnlyTheirOwnKind() async throws {
        try world.cli("app", "block", consumer)
        try world.cli("app", "unblock", consumer)
        let activations = try world.cli("log", "--event", "activated").output
        assertContains(activations, provider)
        try world.stopBroker()
        try addEntries(12_000, of: "'channelOpened', NULL, CAST(n AS TEXT)")
        try world.startBroker()
        for _ in 0..<2 { try world.cli("call", "--as", consumer, testService, "echo") }

        let entries = try XCTUnwrap(world.cli("log", "--json", "--limit", "20000").json.array)
        func details(of event: Value) -> [Value?] { entries.filter { $0["event"] == event }.map { $0["detail"] } }
        XCTAssertEqual(try world.cli("log", "--event", "activated").output, activations)
        XCTAssertEqual(details(of: "blocked").count, 1)
        let routine = details(of: "channelOpened")
        XCTAssertEqual(routine.count, Limits.auditEntries)
        XCTAssertEqual(routine.first, "2003")
        XCTAssertEqual(routine.last, .string("To \(provider)."))
    }

    func testOneAppsCallsPushOutNoOthers() async throws {
        try world.cli("policy", "set", "auditCalls", #"["*"]"#)
        try world.cli("call", "--as", provider, testService, "echo")
        try world.stopBroker()
        try addEntries(12_000, of: "'call', '\(consumer)', '{}'")
        try world.startBroker()
        try world.cli("call", "--as", consumer, testService, "echo")
        let senders = try world.cli("log", "--json", "--event", "call", "--limit", "20000").json.array?.map {
            $0["sender"]
        }
        XCTAssertEqual(senders?.count, Limits.auditEntries + 1)
        XCTAssertEqual(senders?.first, .string(provider))
    }

    /// Stands for as many commands, which would take minutes.
    private func addEntries(_ count: Int64, of columns: String) throws {
        let folder = try Files.openFolder(world.home.data)
        defer { withExtendedLifetime(folder) {} }
        try SQLiteConnection.plain(Backup.registryName, in: folder, calling: "the registry").run(
            """
            WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)
            INSERT INTO audit (time, event, app, detail) SELECT 1, \(columns) FROM numbers
            """, [.integer(count)])
    }
}
