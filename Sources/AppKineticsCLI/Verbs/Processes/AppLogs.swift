import Glibc
import KineticsContainer
import KineticsModel
import KineticsSystem

extension Verb {
    static let appLogs: Verb = Verb(
        name: "app logs", summary: "Show what an app has printed and how its processes ended, oldest first.",
        operands: [Operand("BUNDLE")],
        options: [Option("--follow", help: "Go on printing as more comes. With --json each line is one object.")],
        details: """
            It has the output of launched programs, the standard error of handlers, and failed one-way requests. The log
            lies in memory, and lasts until you log out or wipe the app.
            """,
        example: "appkinetics app logs com.example.notes --follow"
    ) { invocation in
        let bundleID = invocation.arguments[0]
        try Identifier.checkBundleID(bundleID)
        let log = AppLog(of: bundleID, in: try invocation.home.volatileFolder())
        // A log is shown without a broker too, but a mistyped name must not pass for an app that has been quiet.
        if !Files.exists(log.folder) { _ = try await invocation.app(bundleID) }
        let reader = Guarded(LogReader(of: log))
        guard invocation.arguments.has("--follow") else {
            let entries = try reader.withLock { try $0.readNewEntries() }
            if entries.isEmpty { Console.say("\(bundleID) has not been launched, or its log is gone.") }
            return try Output(
                encoding: entries, text: entries.isEmpty ? nil : entries.map(\.line).joined(separator: "\n"))
        }
        let asJSON = invocation.arguments.has(Option.json.name)
        try await StandardOutput.whileRead(on: invocation.loop) {
            while true {
                let entries = try reader.withLock { try $0.readNewEntries() }
                let lines = try entries.map { asJSON ? try Value(encoding: $0).description : $0.line }
                try await StandardOutput.write(lines.map { $0 + "\n" }.joined().nativeBytes)
                try await invocation.loop.sleep(for: LogReader.followingInterval)
            }
        }
        return .none
    }
}

/// Reads a log in order, across the replacement of its files.
private struct LogReader {
    static let followingInterval: Duration = .milliseconds(100)

    private let log: AppLog
    /// The newest file that it has read.
    private var file: Descriptor?
    private var splitter: LineSplitter = LineSplitter(limit: .max / 2)

    init(of log: AppLog) {
        self.log = log
    }

    mutating func readNewEntries() throws -> [AppLog.Entry] {
        // The current file is opened first. If it is moved meanwhile, the two are the same, and none is passed over.
        let current = try ignoring(ENOENT) { try Files.open(log.currentPath, O_RDONLY) }
        let earlier = try ignoring(ENOENT) { try Files.open(log.earlierPath, O_RDONLY) }
        var newer = [earlier, current].compactMap { $0 }
        if let known = try file?.status(),
            let index = try newer.lastIndex(where: { try $0.status().isSameFile(as: known) })
        {
            newer.removeFirst(index + 1)
        }
        var entries = try readRest()
        for next in newer where try file?.status().isSameFile(as: next.status()) != true {
            file = next
            splitter = LineSplitter(limit: .max / 2)
            entries += try readRest()
        }
        return entries
    }

    private mutating func readRest() throws -> [AppLog.Entry] {
        guard let file else { return [] }
        splitter.append(try file.readToEnd(limit: .max))
        var entries: [AppLog.Entry] = []
        while let line = splitter.next() {
            if let entry = AppLog.entry(from: line.bytes) { entries.append(entry) }
        }
        return entries
    }
}

extension AppLog.Entry {
    fileprivate var line: String {
        let source = kind == .output ? "" : "\(kind.rawValue): "
        // Tabs indent stack traces, and cannot mislead a terminal.
        let shown = text.fields(separatedBy: "\t", keepingEmpty: true).map(\.printable).joined(separator: "\t")
        return "\(time.cell) [\(pid)] \(source)\(shown)"
    }
}
