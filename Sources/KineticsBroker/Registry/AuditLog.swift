import FoundationEssentials
import Glibc
import KineticsModel
import KineticsProtocol
import KineticsSQLite
import KineticsSystem

/// What happened, for the registry and for the log. Both are written off the loop, and neither can fail a call.
final class AuditLog: Sendable {
    enum Event: String, CaseIterable, Sendable {
        case registered, removed, accessKeyIssued, activated, keyringChanged, refused, channelOpened, launched,
            launchFailed, wiped
        case serviceChanged, policyChanged, entitlementChanged, permissionSigned
        case locked, unlocked, wrongPassword, backgroundAuthorized, reset
        case blocked, unblocked, remotelyLocked, unlockKeyIssued, remotelyUnlocked
    }

    private struct Entry {
        let time: Int64
        let event: Event
        let app: String?
        let detail: String
    }

    private static let longestDetail: Int = 600

    private let entries: Backlog<Entry>
    private let lines: Backlog<String>
    private let registry: Registry

    init(registry: Registry, log: @escaping @Sendable (String) -> Void) {
        let lines = Backlog<String> { batch, dropped in
            batch.forEach(log)
            if dropped > 0 { log("\(dropped) lines were dropped, because they came faster than the log took them.") }
        }
        (self.lines, self.registry) = (lines, registry)
        entries = Backlog { batch, dropped in
            do {
                try Self.store(batch, in: registry)
                if dropped > 0 { lines.add("\(dropped) audit entries were dropped, because they came too fast.") }
            } catch {
                lines.add("The audit log could not be written: \(error)".printable)
            }
        }
    }

    func record(_ event: Event, app: String?, _ detail: String) {
        // The first line is the cause. What follows is advice for the person who got the error.
        let summary = String(
            String.UnicodeScalarView(detail.unicodeScalars.prefix { $0 != "\n" }.prefix(Self.longestDetail))
        ).printable
        entries.add(Entry(time: readClock(CLOCK_REALTIME) / 1_000_000, event: event, app: app, detail: summary))
        if event != .channelOpened {
            lines.add([event.rawValue, app, summary.isEmpty ? nil : summary].compactMap { $0 }.joined(separator: ": "))
        }
    }

    /// A line for the log alone.
    func note(_ line: String) { lines.add(line.printable) }

    /// The latest entries that match, oldest first.
    func search(_ query: FetchLog) throws -> [AuditEntry] {
        let names = Event.allCases.map(\.rawValue)
        if let stray = query.events.first(where: { !names.contains($0) }) {
            throw AppKineticsError(
                .invalidArgument, "There is no event \(stray.quoted). Use: \(names.sorted().joined(separator: ", ")).")
        }
        entries.wait(atMost: .milliseconds(200))
        let sql = """
            SELECT time, event, app, detail FROM audit
            WHERE time >= ?1 AND (?2 IS NULL OR app = ?2) AND (?3 = '[]' OR instr(?3, '"' || event || '"')) ORDER BY id DESC LIMIT ?4
            """
        let values: [Value] = [
            .double((query.since?.timeIntervalSince1970 ?? 0) * 1000), query.app.map(Value.string) ?? .null,
            .string(Value.array(query.events.map(Value.string)).description), .integer(Int64(query.limit)),
        ]
        return try registry.withDatabase { try $0.run(sql, values) }.reversed().map {
            AuditEntry(
                time: Date(timeIntervalSince1970: ($0[0].number ?? 0) / 1000), event: try $0[1].decode(),
                app: $0[2].string, detail: try $0[3].decode())
        }
    }

    /// Writes out what is waiting, unless the log is stuck.
    func finish() {
        entries.wait(atMost: .seconds(2))
        lines.wait(atMost: .milliseconds(200))
    }

    private static func store(_ batch: [Entry], in registry: Registry) throws {
        try registry.withDatabase { database in
            // A power cut may cost the last entries, but no entry costs a sync.
            try database.execute(script: "PRAGMA synchronous = NORMAL")
            defer { try? database.execute(script: "PRAGMA synchronous = FULL") }
            try database.transaction {
                for entry in batch {
                    try database.run(
                        "INSERT INTO audit (time, event, app, detail) VALUES (?, ?, ?, ?)",
                        [
                            .integer(entry.time), .string(entry.event.rawValue), entry.app.map(Value.string) ?? .null,
                            .string(entry.detail),
                        ])
                }
                try database.run(
                    "DELETE FROM audit WHERE id <= last_insert_rowid() - ?", [.integer(Int64(Limits.auditEntries))])
            }
        }
    }
}

/// Hands items to a worker in order and in batches. When the worker falls behind, it counts what it drops.
private final class Backlog<Item: Sendable>: Sendable {
    private struct State {
        var items: [Item] = []
        var dropped: Int = 0
        var isDraining: Bool = false
    }

    private static var capacity: Int { 4096 }

    private let state: Guarded<State> = Guarded(State())
    private let consume: @Sendable ([Item], _ dropped: Int) -> Void

    init(consume: @escaping @Sendable ([Item], Int) -> Void) { self.consume = consume }

    func add(_ item: Item) {
        let mustStart = state.withLock { state in
            if state.items.count < Self.capacity { state.items.append(item) } else { state.dropped += 1 }
            defer { state.isDraining = true }
            return !state.isDraining
        }
        if mustStart { Workers.submit { self.drain() } }
    }

    func wait(atMost limit: Duration) {
        let deadline = Instant.now + limit
        while state.withLock({ $0.isDraining }), Instant.now < deadline { usleep(1000) }
    }

    private func drain() {
        while true {
            let batch = state.withLock { state in
                defer { state = State(isDraining: !state.items.isEmpty) }
                return state
            }
            if batch.items.isEmpty { return }
            consume(batch.items, batch.dropped)
        }
    }
}
