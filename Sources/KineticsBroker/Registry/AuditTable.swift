import FoundationEssentials
import KineticsModel
import KineticsProtocol
import KineticsSQLite
import KineticsSystem

/// The audit log's rows. Each event keeps its own latest entries. Both methods block.
final class AuditTable: Sendable {
    struct Entry {
        /// Milliseconds since 1970.
        let time: Int64
        let event: AuditEvent
        let app: String?
        let detail: String
    }

    /// What is known of one event's rows, so that dropping its oldest takes no pass over the table.
    private struct Rows {
        var count: Int = 0
        /// None of them has a lower ID.
        var lowestID: Int64 = 0
    }

    /// An entry takes this much of an answer, apart from its texts.
    private static let entryOverhead: Int = 160

    private let database: Database
    /// Nil until the first entry is written.
    private let rows: Guarded<[String: Rows]?> = Guarded(nil)

    init(database: Database) {
        self.database = database
    }

    func append(_ batch: [Entry]) throws {
        try database.useAndWait { database in
            // A power cut may cost the last entries, but no entry costs a sync.
            try database.execute(script: "PRAGMA synchronous = NORMAL")
            defer { try? database.execute(script: "PRAGMA synchronous = FULL") }
            var known = try rows.value ?? Self.countRows(in: database)
            try database.transaction {
                for entry in batch {
                    try database.run(
                        "INSERT INTO audit (time, event, app, detail) VALUES (?, ?, ?, ?)",
                        [
                            .integer(entry.time), .string(entry.event.rawValue), entry.app.map(Value.string) ?? .null,
                            .string(entry.detail),
                        ])
                    known[entry.event.rawValue, default: Rows()].count += 1
                }
                for (event, eventRows) in known where eventRows.count > Limits.auditEntries {
                    known[event] = try Self.dropOldest(of: event, eventRows, in: database)
                }
            }
            rows.withLock { $0 = known }
        }
    }

    func search(_ query: FetchLog) throws -> [AuditEntry] {
        let sql = """
            SELECT time, event, app, detail FROM audit
            WHERE time >= ?1 AND (?2 IS NULL OR app = ?2) AND (?3 = '[]' OR instr(?3, '"' || event || '"')) ORDER BY id DESC LIMIT ?4
            """
        let values: [Value] = [
            .double((query.since?.timeIntervalSince1970 ?? 0) * 1000), query.app.map(Value.string) ?? .null,
            .string(Value.array(query.events.map(Value.string)).description), .integer(Int64(query.limit)),
        ]
        let found = try database.useAndWait { try $0.run(sql, values) }.reversed().map { row in
            AuditEntry(
                time: Date(timeIntervalSince1970: (row[0].number ?? 0) / 1000), event: try row[1].decode(),
                app: row[2].string, detail: try row[3].decode())
        }
        let size = found.reduce(0) { $0 + Self.entryOverhead + $1.detail.utf8.count + ($1.app?.utf8.count ?? 0) }
        guard size <= Limits.parameterBytes else {
            throw AppKineticsError(
                .limitExceeded,
                "The \(found.count) entries that match are too much for one answer. Ask for fewer, or for one event or app."
            )
        }
        return found
    }

    private static func countRows(in database: SQLiteConnection) throws -> [String: Rows] {
        var counted: [String: Rows] = [:]
        for row in try database.run("SELECT event, count(*), min(id) FROM audit GROUP BY event") {
            counted[try row[0].decode()] = Rows(count: try row[1].decode(), lowestID: try row[2].decode())
        }
        return counted
    }

    private static func dropOldest(of event: String, _ rows: Rows, in database: SQLiteConnection) throws -> Rows {
        let dropped = try database.run(
            "DELETE FROM audit WHERE id IN (SELECT id FROM audit WHERE id >= ? AND event = ? ORDER BY id LIMIT ?) RETURNING id",
            [.integer(rows.lowestID), .string(event), .integer(Int64(rows.count - Limits.auditEntries))])
        return Rows(count: Limits.auditEntries, lowestID: dropped.compactMap { $0[0].integer }.max() ?? rows.lowestID)
    }
}
