import KineticsChannel
import KineticsSystem

/// One request of a `DirectProvider`. It ends with its first answer, or when it is cancelled.
package final class DirectJob: Cancellable, Sendable {
    private final class State {
        /// Nil once the job has ended, or has been given to a task.
        var channel: ProviderChannel?
        var onCancel: (@Sendable () -> Void)?
        var task: LoopTask?
    }

    package let request: Request
    private let session: Session
    private let state: LoopBound<State>

    init(_ request: Request, on channel: ProviderChannel, in session: Session) {
        self.request = request
        self.session = session
        state = LoopBound(State(), on: session.loop)
        state.value.channel = channel
    }

    /// For the taker. `action` runs under the loop's lock, unless the job has been answered or given to a task.
    package func whenCancelled(_ action: @escaping @Sendable () -> Void) { state.value.onCancel = action }

    /// The reply must have no attachments. As from a handler, nil is a null reply to a call and none to a send.
    package func answer(with outcome: Result<Reply?, any Error>) {
        if case .failure(let error) = outcome { session.failures.note(error, of: request) }
        let message = OutgoingMessage.answer(outcome.map(completed), on: request.route)
        state.withLock { state in
            state.onCancel = nil
            state.channel.take()?.finish(request.origin.number, with: message)
        }
    }

    /// Leaves the rest to a task, for items or attachments. Returns false where the job has ended.
    package func finish(by handler: @escaping @Sendable () async throws -> Reply?) -> Bool {
        state.withLock { state in
            guard let channel = state.channel.take().map({ LoopBound($0, on: session.loop) }) else { return false }
            state.onCancel = nil
            let task = Task(executorPreference: session.loop) { await self.run(handler, on: channel) }
            state.task = LoopTask(task, on: session.loop)
            return true
        }
    }

    package func cancel() {
        let state = state.value
        state.task?.cancel()
        state.onCancel.take()?()
        state.channel.take()?.finish(request.origin.number, with: nil)
    }

    private func run(_ handler: () async throws -> Reply?, on channel: LoopBound<ProviderChannel>) async {
        let message = await OutgoingMessage.answer(to: request.sender, on: request.route, using: session.attachments) {
            completed(try await handler())
        }
        channel.withLock { channel in
            state.value.task = nil
            channel.finish(request.origin.number, with: message)
        }
    }

    private func completed(_ reply: Reply?) -> Reply? { reply ?? (request.expectsReply ? Reply() : nil) }
}
