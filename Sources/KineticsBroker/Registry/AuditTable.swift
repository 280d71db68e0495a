import FoundationEssentials
import KineticsModel
import KineticsProtocol
import KineticsSQLite
import KineticsSystem

/// The audit log's rows. Each series keeps its own latest entries. Both methods block.
final class AuditTable: Sendable {
    struct Entry {
        /// Milliseconds since 1970.
        let time: Int64
        let event: AuditEvent
        let app: String?
        /// For a call, it is an object in JSON.
        let detail: String

        var series: Series { Series(event: event.rawValue, app: app) }
    }

    /// The entries that push each other out. An app causes those of the audit trail at will, so each has its own.
    struct Series: Hashable {
        let event: String
        /// Nil where all apps share it.
        let app: String?

        init(event: String, app: String?) {
            self.event = event
            self.app = AuditEvent(rawValue: event)?.isOfTrail == true ? app : nil
        }
    }

    /// What is known of one series' rows, so that dropping its oldest takes no pass over the table.
    private struct Rows {
        var count: Int = 0
        /// None of them has a lower ID.
        var lowestID: Int64 = 0
    }

    /// An entry takes this much of an answer, apart from its texts.
    private static let entryOverhead: Int = 160

    private let database: Database
    /// Nil until the first entry is written.
    private let rows: Guarded<[Series: Rows]?> = Guarded(nil)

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
                    known[entry.series, default: Rows()].count += 1
                }
                for (series, seriesRows) in known where seriesRows.count > Limits.auditEntries {
                    known[series] = try Self.dropOldest(of: series, seriesRows, in: database)
                }
            }
            rows.withLock { $0 = known }
        }
    }

    func search(_ query: FetchLog) throws -> [AuditEntry] {
        let sql = """
            SELECT time, event, app, detail FROM audit
            WHERE time >= ?1 AND (?3 = '[]' OR instr(?3, '"' || event || '"'))
                AND (?2 IS NULL OR app = ?2 OR CASE event WHEN 'call' THEN json_extract(detail, '$.provider') = ?2 END)
            ORDER BY id DESC LIMIT ?4
            """
        let values: [Value] = [
            .double((query.since?.timeIntervalSince1970 ?? 0) * 1000), query.app.map(Value.string) ?? .null,
            .string(Value.array(query.events.map(Value.string)).description), .integer(Int64(query.limit)),
        ]
        let found = try database.useAndWait { try $0.run(sql, values) }.reversed().map(Self.entry)
        let size = found.reduce(0) { total, entry in
            // The fields of a call say again what its detail and app do.
            let texts = (entry.detail.utf8.count + (entry.app?.utf8.count ?? 0)) * (entry.sender == nil ? 1 : 2)
            return total + Self.entryOverhead + texts
        }
        guard size <= Limits.parameterBytes else {
            throw AppKineticsError(
                .limitExceeded,
                "The \(found.count) entries that match are too much for one answer. Ask for fewer, or for one event or app."
            )
        }
        return found
    }

    private static func entry(from row: [Value]) throws -> AuditEntry {
        var entry = AuditEntry(
            time: Date(timeIntervalSince1970: (row[0].number ?? 0) / 1000), event: try row[1].decode(),
            app: row[2].string, detail: try row[3].decode())
        guard entry.event == AuditEvent.call.rawValue else { return entry }
        let call = try JSONReader.read(Array(entry.detail.utf8), source: "An audit entry")
        func text(_ key: String) -> String { call[key]?.string ?? "" }
        entry.sender = entry.app
        entry.provider = text("provider")
        entry.service = text("service")
        entry.version = text("version")
        entry.method = text("method")
        entry.outcome = text("outcome")
        let provider = text("provider").isEmpty ? "nobody" : text("provider")
        entry.detail =
            "To \(provider): \(text("service"))@\(text("version")) \(text("method").quoted), \(text("outcome"))."
        return entry
    }

    private static func countRows(in database: SQLiteConnection) throws -> [Series: Rows] {
        var counted: [Series: Rows] = [:]
        for row in try database.run("SELECT event, app, count(*), min(id) FROM audit GROUP BY event, app") {
            let series = Series(event: try row[0].decode(), app: row[1].string)
            let earlier = counted[series] ?? Rows(lowestID: .max)
            counted[series] = Rows(
                count: try earlier.count + row[2].decode(), lowestID: try min(earlier.lowestID, row[3].decode()))
        }
        return counted
    }

    private static func dropOldest(of series: Series, _ rows: Rows, in database: SQLiteConnection) throws -> Rows {
        let dropped = try database.run(
            "DELETE FROM audit WHERE id IN (SELECT id FROM audit WHERE id >= ?1 AND event = ?2 AND (?3 IS NULL OR app = ?3) ORDER BY id LIMIT ?4) RETURNING id",
            [
                .integer(rows.lowestID), .string(series.event), series.app.map(Value.string) ?? .null,
                .integer(Int64(rows.count - Limits.auditEntries)),
            ])
        return Rows(count: Limits.auditEntries, lowestID: dropped.compactMap { $0[0].integer }.max() ?? rows.lowestID)
    }
}
