import KineticsChannel
import KineticsSystem

/// A task that may be cancelled under the loop's lock.
struct LoopTask: Cancellable {
    private let task: Task<Void, Never>
    private let loop: EventLoop

    init(_ task: Task<Void, Never>, on loop: EventLoop) {
        self.task = task
        self.loop = loop
    }

    /// Cancelling runs the task's own code, which must not run under the lock, so it is put off.
    func cancel() { loop.post { [task] in task.cancel() } }
}
