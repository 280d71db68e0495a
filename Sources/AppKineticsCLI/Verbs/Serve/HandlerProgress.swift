import AppKinetics
import KineticsProtocol
import KineticsSystem

/// Passes what a handler writes to its progress descriptor on to its caller.
final class HandlerProgress: Sendable {
    /// Room for a number, and for more of a message than is sent.
    private static let lineBytes: Int = 2 * Limits.progressTextBytes

    private let request: Request
    private let lines: Guarded<ProgressLines> = Guarded(ProgressLines(limit: lineBytes))

    init(to request: Request) { self.request = request }

    @Sendable
    func read(_ block: UnsafeRawBufferPointer) { report(lines.withLock { $0.read(block) }) }

    func end() { report(lines.withLock { $0.end() }) }

    private func report(_ note: ProgressLines.Note?) {
        if let note { request.reportProgress(note.fraction, note.message) }
    }
}
