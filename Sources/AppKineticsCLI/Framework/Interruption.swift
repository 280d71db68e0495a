import Glibc
import KineticsModel
import KineticsSystem

/// Whether a signal has asked the command to stop.
///
/// Cancellation reaches a verb a moment after the signal does. That is too late for a verb that reads a pipe: Ctrl-C
/// also ends the program that writes to it, and the end of the input would pass for the end of the file.
final class Interruption: Sendable {
    private let signals: [Int32]
    private let loop: EventLoop
    private let noted: Guarded<Int32?> = Guarded(nil)

    /// The signals are blocked, and the loop reads them.
    init(by signals: [Int32], on loop: EventLoop) {
        self.signals = signals
        self.loop = loop
    }

    /// Call it in the loop's turn that reads the signal.
    func note(_ signal: Int32) { noted.withLock { $0 = signal } }

    /// Under the loop's lock, a signal that has been sent is either still pending or has been noted.
    var signal: Int32? {
        loop.withLock {
            var pending = sigset_t()
            sigpending(&pending)
            return noted.value ?? signals.first { sigismember(&pending, $0) == 1 }
        }
    }

    @Sendable
    func check() throws {
        if signal != nil { throw AppKineticsError(wrapping: CancellationError()) }
    }
}
