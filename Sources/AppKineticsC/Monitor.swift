import CLinux
import Glibc
import KineticsSystem

/// State that a program's own threads wait on. Unlike a condition variable's, the wait ends when a signal handler has
/// run, so that an interpreter can act on Ctrl-C.
final class Monitor<State>: Sendable {
    private final class Sleeper {
        let semaphore: UnsafeMutablePointer<sem_t> = .allocate(capacity: 1)

        init() { sem_init(semaphore, 0, 0) }

        deinit { semaphore.deallocate() }
    }

    private struct Contents {
        var state: State
        var sleepers: [Sleeper] = []
    }

    private let guarded: Guarded<Contents>

    init(_ state: State) { guarded = Guarded(Contents(state: state)) }

    /// For a change that no thread waits for.
    func withLock<Result>(_ body: (inout State) throws -> Result) rethrows -> Result {
        try guarded.withLock { try body(&$0.state) }
    }

    func changeAndWake(_ body: (inout State) -> Void) {
        let sleepers = guarded.withLock {
            body(&$0.state)
            return exchange(&$0.sleepers, with: [])
        }
        for sleeper in sleepers { sem_post(sleeper.semaphore) }
    }

    /// Returns what `take` first gives, or nil after `milliseconds` or a signal handler. A negative time is no limit.
    func wait<Result>(milliseconds: Int32, for take: (inout State) -> Result?) -> Result? {
        if let result = withLock(take) { return result }
        guard milliseconds != 0 else { return nil }
        let deadline =
            milliseconds < 0 ? Instant.never : Instant.now.adding(nanoseconds: Int64(milliseconds) * 1_000_000)
        let sleeper = Sleeper()
        while true {
            let result = guarded.withLock {
                let result = take(&$0.state)
                if result == nil { $0.sleepers.append(sleeper) }
                return result
            }
            if let result { return result }
            guard !ak_await_semaphore(sleeper.semaphore, deadline.nanoseconds) else { continue }
            guarded.withLock { $0.sleepers.removeAll { $0 === sleeper } }
            return nil
        }
    }
}
