import AppKinetics
import KineticsSystem

/// A sequence that a client reads with `next`: a stream, a subscription, the app's events or a send's late reply.
///
/// A task of its own reads one batch ahead. So a `next` that is cancelled loses nothing, and a client that does not ask
/// holds back only this sequence.
final class Batches: Sendable {
    /// Makes what `next` answers. It runs only when the batch is taken, since it gives out handles.
    typealias Batch = @Sendable () -> Value
    typealias Offer = @Sendable (@escaping Batch) async throws -> Void

    private struct State {
        var offered: (batch: Batch, taken: Promise<Void>)?
        var ending: Result<Batch, any Error>?
        var change: Promise<Void>?
    }

    private let state: Guarded<State>
    private let progress: ProgressSink?
    private let readers: Turnstile = Turnstile()
    private let task: Task<Void, Never>

    /// `produce` offers each batch, and returns the final reply if there is one.
    init(
        on executor: any TaskExecutor, handles: Handles, progress: ProgressSink? = nil,
        produce: @escaping @Sendable (Offer) async throws -> Reply?
    ) {
        let state = Guarded(State())
        self.state = state
        self.progress = progress
        task = Task(executorPreference: executor) {
            do {
                let reply = try await produce { batch in
                    let taken = Promise<Void>()
                    Self.change(state) { $0.offered = (batch, taken) }
                    try await taken.value
                }
                Self.change(state) { $0.ending = .success { Self.end(with: reply.map(handles.describe)) } }
            } catch {
                Self.change(state) { $0 = State(ending: .failure(error), change: $0.change) }
            }
        }
    }

    deinit { task.cancel() }

    static func items(_ items: [Value]) -> Value { ["items": .array(items), "done": false] }

    func cancel() { task.cancel() }

    func next(onProgress: @escaping @Sendable (CallProgress) -> Void) async throws -> Value {
        try await readers.pass {
            progress?.listen(with: onProgress)
            defer { progress?.listen(with: nil) }
            while true {
                let change = Promise<Void>()
                if let batch = try take(orWaitFor: change) { return batch() }
                try await change.value
            }
        }
    }

    private func take(orWaitFor change: Promise<Void>) throws -> Batch? {
        var taken: Promise<Void>?
        defer { taken?.succeed(()) }
        return try state.withLock { state in
            if let offered = state.offered.take() {
                taken = offered.taken
                return offered.batch
            }
            guard let ending = try state.ending?.get() else {
                state.change = change
                return nil
            }
            // The reply is given once, so that its attachments are not held here as well.
            state.ending = .success { Self.end(with: nil) }
            return ending
        }
    }

    private static func end(with reply: Value?) -> Value {
        var fields: [String: Value] = ["items": [], "done": true]
        fields["reply"] = reply
        return .dictionary(fields)
    }

    private static func change(_ state: Guarded<State>, _ body: (inout State) -> Void) {
        let waiting = state.withLock { state in
            body(&state)
            return state.change.take()
        }
        waiting?.succeed(())
    }
}

/// Passes a stream's progress to the `next` that waits, and keeps the latest while none does.
final class ProgressSink: Sendable {
    private struct State {
        var listener: (@Sendable (CallProgress) -> Void)?
        var latest: CallProgress?
    }

    private let state: Guarded<State> = Guarded(State())

    @Sendable
    func note(_ progress: CallProgress) { change { $0.latest = progress } }

    func listen(with listener: (@Sendable (CallProgress) -> Void)?) { change { $0.listener = listener } }

    private func change(_ body: (inout State) -> Void) {
        let due: State = state.withLock { state in
            body(&state)
            return State(listener: state.listener, latest: state.listener == nil ? nil : state.latest.take())
        }
        if let progress = due.latest { due.listener?(progress) }
    }
}
