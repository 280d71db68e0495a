import KineticsContainer
import KineticsProtocol
import KineticsSystem

/// Turns what one program prints into entries of its app's log.
final class LogWriter: Sendable {
    private let log: AppLog
    private let kind: AppLog.Entry.Kind
    private let pid: Int32
    private let prefix: String
    private let splitter: Guarded<LineSplitter> = Guarded(LineSplitter(limit: Limits.appLogLineBytes))

    init(to log: AppLog, as kind: AppLog.Entry.Kind, pid: Int32, prefix: String = "") {
        self.log = log
        self.kind = kind
        self.pid = pid
        self.prefix = prefix
    }

    @Sendable
    func write(_ block: UnsafeRawBufferPointer) { update { $0.append(block) } }

    /// Writes a last line that has no line feed.
    func end() { update { $0.end() } }

    private func update(_ change: (inout LineSplitter) -> Void) {
        splitter.withLock { splitter in
            change(&splitter)
            var entries: [AppLog.Entry] = []
            while let line = splitter.next() {
                let text = prefix + String(decoding: line.bytes, as: UTF8.self) + (line.isCut ? "..." : "")
                entries.append(AppLog.Entry(kind, text, pid: pid))
            }
            log.append(entries)
        }
    }
}
