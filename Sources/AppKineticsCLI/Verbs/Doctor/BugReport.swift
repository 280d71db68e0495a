import FoundationEssentials
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// What `doctor --report` writes. It takes only what is named here, so that a field which is added elsewhere cannot leak.
///
/// Apps' output, commands' arguments and apps' settings are left out, since any of them may hold a secret.
struct BugReport {
    private static let auditEntries: Int = 500
    private static let appFields: [String] = [
        "bundleID", "version", "services", "topics", "activated", "installed", "entitled", "locked", "blocked", "pids",
    ]
    private static let statusFields: [String] = [
        "version", "development", "locked", "lockedOut", "wrongPasswords", "delegates", "keyring", "descriptors",
        "connections", "apps", "topics",
    ]
    private static let policyKeys: [String] = [
        "authDelegates", "selfAuthFallback", "easyActivation", "requirePassword", "idleTimeout", "maxWrongPasswords",
        "preventDataLeakageOut", "preventDataLeakageIn", "passwordOnForeground", "accessRules", "disabled",
        "auditCalls",
    ]
    /// The details of the others may hold what a person or an app has written.
    private static let eventsWithDetails: Set<String> = ["launched", "locked", "channelOpened", "call"]
    /// These quote an app's question, or an app file.
    private static let checksThatQuote: [String] = ["waiting", "appFiles"]

    let invocation: Invocation

    func write(to path: String?) async throws -> Output {
        let report = try await collect()
        guard path != "-" else { return .alwaysJSON(report, indented: true) }
        let time = ISO8601.string(from: Date()).prefix(19).filter { $0 != ":" }
        let target = path ?? "appkinetics-report-\(time).json"
        try await Workers.run { _ in
            try Files.write(to: target, replacing: false, mode: 0o600) {
                try $0.write(report.json(indented: true) + "\n")
            }
        }
        return Output(
            json: ["path": .string(target)],
            text: "Wrote \(target.quoted). It names your apps, so read it before you send it.")
    }

    private func collect() async throws -> Value {
        let findings = try await Finding.all(for: invocation).map { finding in
            guard Self.checksThatQuote.contains(finding.check), finding.level != .ok else { return finding }
            return Finding(
                check: finding.check, level: finding.level, message: "This one is left out.", fix: "appkinetics doctor")
        }
        // A broker that does not answer is among the findings.
        let apps = try? await invocation.ask(ListApps())
        let status = try? await Value(encoding: invocation.ask(FetchStatus()))
        let policy = try? await invocation.ask(FetchPolicy())
        let log = try? await invocation.ask(FetchLog(events: [], limit: Self.auditEntries))
        try Task.checkCancellation()
        let report: Value = [
            "version": .string(Product.version), "time": .string(ISO8601.string(from: Date())),
            "kernel": Self.firstLine(of: "/proc/sys/kernel/osrelease"),
            "system": Self.firstLine(of: "/etc/os-release", startingWith: "PRETTY_NAME="),
            "findings": try Value(encoding: findings), "broker": Self.select(Self.statusFields, of: status),
            "apps": apps.map { .array($0.map(Self.describe)) } ?? .null,
            "policy": Self.select(Self.policyKeys, of: policy.map { .dictionary($0.settings) }),
            "log": log.map { .array($0.map(Self.describe)) } ?? .null,
        ]
        let users = Set((apps ?? []).compactMap(\.user)).map { (text: $0, shown: "USER") }
        let home = [UserFolders.home].compactMap { $0 }.filter { $0 != "/" }.map { (text: $0, shown: "~") }
        return Self.replacing(users + home, in: report)
    }

    private static func describe(_ app: AppSummary) -> Value {
        let registration = app.registration
        let more: [String: Value] = [
            "program": .optional(registration.program?.path.map(Path.name)),
            "violation": .optional(app.causeOfViolation), "worker": .bool(registration.isWorker == true),
            "sandboxed": .bool(registration.sandbox != nil),
        ]
        return .dictionary(more.merging(select(appFields, of: app.json).dictionary ?? [:]) { $1 })
    }

    private static func describe(_ entry: AuditEntry) -> Value {
        [
            "time": .string(ISO8601.string(from: entry.time)), "event": .string(entry.event),
            "app": .optional(entry.app),
            "detail": eventsWithDetails.contains(entry.event) ? .string(entry.detail) : .null,
        ]
    }

    private static func select(_ keys: [String], of value: Value?) -> Value {
        value?.dictionary.map { .dictionary($0.filter { keys.contains($0.key) }) } ?? .null
    }

    private static func firstLine(of path: String, startingWith prefix: String = "") -> Value {
        let text = String(decoding: (try? Files.read(path, limit: 1 << 16)) ?? [], as: UTF8.self)
        let line = text.fields(separatedBy: "\n").first { $0.hasPrefix(prefix) }
        return .optional(line.map { $0.dropFirst(prefix.count).filter { $0 != "\"" } })
    }

    private static func replacing(_ names: [(text: String, shown: String)], in value: Value) -> Value {
        switch value {
        case .string(let text): .string(names.reduce(text) { $0.replacing($1.text, with: $1.shown) })
        case .array(let elements): .array(elements.map { replacing(names, in: $0) })
        case .dictionary(let entries): .dictionary(entries.mapValues { replacing(names, in: $0) })
        default: value
        }
    }
}
