import KineticsModel

/// A result that a callback supplies and one task awaits. The first outcome counts, and cancellation is one.
package final class Promise<Success: Sendable>: Sendable {
    private struct State {
        var outcome: Result<Success, any Error>?
        var waiter: CheckedContinuation<Success, any Error>?
    }

    private let state: Guarded<State> = Guarded(State())

    package init() {}

    package func resolve(_ outcome: Result<Success, any Error>) {
        let waiter: CheckedContinuation<Success, any Error>? = state.withLock { state in
            guard state.outcome == nil else { return nil }
            state.outcome = outcome
            return state.waiter.take()
        }
        waiter?.resume(with: outcome)
    }

    package func succeed(_ value: Success) { resolve(.success(value)) }
    package func fail(_ error: any Error) { resolve(.failure(error)) }

    package var value: Success {
        get async throws {
            try await withTaskCancellationHandler {
                try await uncancellableValue
            } onCancel: {
                fail(AppKineticsError(wrapping: CancellationError()))
            }
        }
    }

    package var uncancellableValue: Success {
        get async throws {
            try await withCheckedThrowingContinuation { continuation in
                let outcome: Result<Success, any Error>? = state.withLock { state in
                    if state.outcome == nil { state.waiter = continuation }
                    return state.outcome
                }
                if let outcome { continuation.resume(with: outcome) }
            }
        }
    }
}

extension EventLoop {
    package func sleep(for duration: Duration) async throws {
        let rang = Promise<Void>()
        let alarm = Alarm(on: self) { rang.succeed(()) }
        withLock { alarm.set(after: duration) }
        defer { withLock { alarm.cancel() } }
        try await rang.value
    }

    /// Waits until `descriptor` is ready. Only one task at a time may wait on it.
    package func ready(_ descriptor: Descriptor, for events: Watch.Events) async throws {
        let ready = Promise<Void>()
        var watch: Watch? = try withLock {
            try Watch(descriptor, for: [events, .edgeTriggered], on: self) { _ in ready.succeed(()) }
        }
        defer { withLock { _ = watch.take() } }
        try await ready.value
    }

    /// Runs `body`. If `limit` passes first, cancels it, waits for it to end, and throws `timeout`.
    package func withTimeout<Result: Sendable>(
        _ limit: Duration?, throwing timeout: AppKineticsError = AppKineticsError(.timedOut, "The wait took too long."),
        _ body: @escaping @Sendable () async throws -> Result
    ) async throws -> Result {
        guard let limit else { return try await body() }
        let task = Task(executorPreference: self, operation: body)
        let hasExpired = Guarded(false)
        let alarm = Alarm(on: self) {
            hasExpired.withLock { $0 = true }
            self.post { task.cancel() }
        }
        withLock { alarm.set(after: limit) }
        defer { withLock { alarm.cancel() } }
        do {
            return try await withTaskCancellationHandler {
                try await task.value
            } onCancel: {
                task.cancel()
            }
        } catch {
            guard hasExpired.value else { throw error }
            throw timeout.delivered(AppKineticsError(wrapping: error).delivered)
        }
    }
}
