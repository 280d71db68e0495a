/// Hands a call's progress to its observer in a task of its own, so that a slow observer holds up nothing and sees
/// only the latest.
final class ProgressRelay: Sendable {
    private let notes: AsyncStream<CallProgress>.Continuation
    private let task: Task<Void, Never>

    init(to observer: @escaping @Sendable (CallProgress) -> Void) {
        let pair = AsyncStream.makeStream(of: CallProgress.self, bufferingPolicy: .bufferingNewest(1))
        notes = pair.continuation
        task = Task {
            for await progress in pair.stream { observer(progress) }
        }
    }

    deinit { notes.finish() }

    func pass(_ progress: CallProgress) { notes.yield(progress) }

    /// Returns once the observer has seen the last note.
    func finish() async {
        notes.finish()
        await task.value
    }
}
