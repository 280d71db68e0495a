import KineticsModel
import KineticsSystem

/// Does the broker's blocking work on other threads, so that the loop never waits for a disk.
final class Disk: Sendable {
    static let stopping: AppKineticsError = AppKineticsError(.brokerUnavailable, "The broker is stopping.")

    private let isStopped: Guarded<Bool> = Guarded(false)
    /// Held for the length of each write, so that `stop` can wait for the last.
    private let writing: RecursiveLock = RecursiveLock()
    private let deleting: RecursiveLock = RecursiveLock()

    /// For work that changes nothing.
    func run<Result: Sendable>(_ work: @escaping @Sendable () throws -> Result) async throws -> Result {
        try checkIsRunning()
        let result = try await Workers.run { _ in try work() }
        // The next broker may have the home by now, and the caller must not go on beside it.
        try checkIsRunning()
        return result
    }

    func write<Result: Sendable>(_ work: @escaping @Sendable () throws -> Result) async throws -> Result {
        try await run(holding: writing, work)
    }

    /// For a wipe, which may take long. Writes go on beside it.
    func delete(_ work: @escaping @Sendable () throws -> Void) async throws {
        try await run(holding: deleting, work)
    }

    /// Returns once no write is running, and none can begin. A process that is about to exit need not wait for a
    /// deletion, since the next broker does that again.
    func stop(isExiting: Bool) {
        isStopped.withLock { $0 = true }
        writing.withLock {}
        if !isExiting { deleting.withLock {} }
    }

    private func run<Result: Sendable>(holding lock: RecursiveLock, _ work: @escaping @Sendable () throws -> Result)
        async throws -> Result
    {
        try await run { [self] in
            try lock.withLock {
                try checkIsRunning()
                return try work()
            }
        }
    }

    private func checkIsRunning() throws {
        if isStopped.value { throw Self.stopping }
    }
}
