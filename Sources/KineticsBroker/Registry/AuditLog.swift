import FoundationEssentials
import Glibc
import KineticsModel
import KineticsProtocol
import KineticsSystem

enum AuditEvent: String, CaseIterable, Sendable {
    case registered, removed, accessKeyIssued, activated, keyringChanged, refused, channelOpened, launched,
        launchFailed, wiped
    case serviceChanged, policyChanged, entitlementChanged, permissionSigned
    case locked, unlocked, wrongPassword, backgroundAuthorized, reset
    case blocked, unblocked, remotelyLocked, unlockKeyIssued, remotelyUnlocked
    case approved, call, filesRead, filesChanged
    case consentGiven, consentRefused, consentRevoked

    /// Whether it says who has used what.
    var isOfTrail: Bool { [.call, .filesRead, .filesChanged].contains(self) }
}

/// Where the broker's parts say what has happened. Neither method waits or fails.
protocol Auditing: AnyObject {
    func record(_ event: AuditEvent, app: String?, _ detail: String)
    /// A line for the broker's log alone.
    func note(_ line: String)
}

/// Writes what has happened to the registry and to the broker's log, both off the loop.
final class AuditLog: Auditing, Sendable {
    private static let longestDetail: Int = 600

    private let table: AuditTable
    private let entries: Backlog<AuditTable.Entry>
    private let lines: Backlog<String>

    init(database: Database, log: @escaping @Sendable (String) -> Void) {
        let table = AuditTable(database: database)
        let lines = Backlog<String> { batch, dropped in
            batch.forEach(log)
            if dropped > 0 { log("\(dropped) lines were dropped, because they came faster than the log took them.") }
        }
        self.table = table
        self.lines = lines
        entries = Backlog { batch, dropped in
            do {
                try table.append(batch)
                if dropped > 0 { lines.add("\(dropped) audit entries were dropped, because they came too fast.") }
            } catch {
                lines.add("The audit log could not be written: \(error)".printable)
            }
        }
    }

    func record(_ event: AuditEvent, app: String?, _ detail: String) {
        // The first line is the cause. What follows is advice for the person who got the error.
        let firstLine = detail.unicodeScalars.prefix { $0 != "\n" }.prefix(Self.longestDetail)
        let summary = String(String.UnicodeScalarView(firstLine)).printable
        let time = readClock(CLOCK_REALTIME) / 1_000_000
        let entry = AuditTable.Entry(time: time, event: event, app: app, detail: summary)
        entries.add(entry, kind: entry.series)
        // These are too frequent for the journal.
        guard event != .channelOpened, !event.isOfTrail else { return }
        let parts = [event.rawValue, app, summary.isEmpty ? nil : summary]
        lines.add(parts.compactMap { $0 }.joined(separator: ": "), kind: entry.series)
    }

    func record(_ call: CallTracker.Call) {
        guard call.isAudited, let route = try? Route(bytes: call.route) else { return }
        let time = (readClock(CLOCK_REALTIME) - call.duration.nanoseconds) / 1_000_000
        let detail: Value = [
            "provider": .string(call.provider), "service": .string(route.service.id),
            "version": .string(route.service.version.description), "method": .string(route.method),
            "outcome": .string(call.outcome ?? ""),
        ]
        let entry = AuditTable.Entry(time: time, event: .call, app: call.sender, detail: detail.description)
        entries.add(entry, kind: entry.series)
    }

    func note(_ line: String) { lines.add(line.printable) }

    /// The latest entries that match, oldest first. It blocks, so it is not for the loop.
    func search(_ query: FetchLog) throws -> [AuditEntry] {
        let names = AuditEvent.allCases.map(\.rawValue)
        if let stray = query.events.first(where: { !names.contains($0) }) {
            throw AppKineticsError(
                .invalidArgument, "There is no event \(stray.quoted). Use: \(names.sorted().joined(separator: ", ")).")
        }
        entries.wait(atMost: .milliseconds(200))
        return try table.search(query)
    }

    /// Writes out what is waiting, unless the log is stuck.
    func finish() {
        entries.wait(atMost: .seconds(2))
        lines.wait(atMost: .milliseconds(200))
    }
}

/// Hands items to a worker in order and in batches. When the worker falls behind, it counts what it drops.
private final class Backlog<Item: Sendable>: Sendable {
    private struct State {
        var items: [Item] = []
        var counts: [AuditTable.Series?: Int] = [:]
        var dropped: Int = 0
        var isDraining: Bool = false
    }

    /// For each kind, so that a flood of one costs no item of another.
    private static var capacity: Int { 4096 }

    private let state: Guarded<State> = Guarded(State())
    private let consume: @Sendable ([Item], _ dropped: Int) -> Void

    init(consume: @escaping @Sendable ([Item], Int) -> Void) {
        self.consume = consume
    }

    func add(_ item: Item, kind: AuditTable.Series? = nil) {
        let mustStart = state.withLock { state in
            if state.counts[kind, default: 0] < Self.capacity {
                state.counts[kind, default: 0] += 1
                state.items.append(item)
            } else {
                state.dropped += 1
            }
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
