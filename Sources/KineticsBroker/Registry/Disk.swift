import KineticsModel
import KineticsSystem

/// Does the broker's blocking work on other threads, so that the loop never waits for a disk.
final class Disk: Sendable {
    static let stopping: AppKineticsError = AppKineticsError(.brokerUnavailable, "The broker is stopping.")

    private let isStopped: Guarded<Bool> = Guarded(false)
    /// Held for the length of each write, so that `stop` can wait for the last.
    private let writing: RecursiveLock = RecursiveLock()

    /// For work that `stop` need not wait for: reading, and deleting what is already unreadable.
    func run<Result: Sendable>(_ work: @escaping @Sendable () throws -> Result) async throws -> Result {
        try checkIsRunning()
        let result = try await Workers.run { _ in try work() }
        // The next broker may have the home by now, and the caller must not go on beside it.
        try checkIsRunning()
        return result
    }

    func write<Result: Sendable>(_ work: @escaping @Sendable () throws -> Result) async throws -> Result {
        try await run { [self] in
            try writing.withLock {
                try checkIsRunning()
                return try work()
            }
        }
    }

    /// Returns once no write is running, and none can begin.
    func stop() {
        isStopped.withLock { $0 = true }
        writing.withLock {}
    }

    private func checkIsRunning() throws {
        if isStopped.value { throw Self.stopping }
    }
}
