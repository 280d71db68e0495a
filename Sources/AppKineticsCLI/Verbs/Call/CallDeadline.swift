import KineticsModel
import KineticsSystem

/// The time that `--timeout` gives a whole command. It stands still while the person is asked for consent.
final class CallDeadline: Sendable {
    private struct State {
        var end: Instant
        var pausedAt: Instant?
        var isHandedOver: Bool = false
    }

    private static let shortestSleep: Duration = .milliseconds(1)

    private let state: Guarded<State>

    init(after limit: Duration) { state = Guarded(State(end: .now + limit)) }

    var left: Duration { state.withLock { $0.end - ($0.pausedAt ?? .now) } }

    @Sendable
    func setPaused(_ isPaused: Bool) {
        state.withLock { state in
            if let since = state.pausedAt.take() { state.end = state.end + (.now - since) }
            if isPaused { state.pausedAt = .now }
        }
    }

    /// Returns the time that is left, for a request whose own timeout is to keep it from now on.
    func handOver() -> Duration {
        setPaused(true)
        state.withLock { $0.isHandedOver = true }
        return max(left, Self.shortestSleep)
    }

    /// Runs `body`. If the time is up first, cancels it, waits for it to end, and throws `expired`.
    func run(
        on loop: EventLoop, throwing expired: AppKineticsError, _ body: @escaping @Sendable () async throws -> Output
    )
        async throws -> Output
    {
        let task = Task(executorPreference: loop, operation: body)
        let timer = Task(executorPreference: loop) { [self] in
            while left > .zero { try await loop.sleep(for: max(left, Self.shortestSleep)) }
            task.cancel()
        }
        defer { timer.cancel() }
        do {
            return try await withTaskCancellationHandler {
                try await task.value
            } onCancel: {
                task.cancel()
            }
        } catch  where task.isCancelled && !Task.isCancelled {
            throw expired.delivered(AppKineticsError(wrapping: error).delivered)
        } catch let error as AppKineticsError where error.code == .timedOut && state.value.isHandedOver {
            throw expired.delivered(error.delivered)
        }
    }
}
