extension EventLoop {
    /// Starts a task that holds the loop's lock whenever it runs, so it may use loop state on either side of an `await`.
    /// Other work runs while it waits, so what it has checked before may no longer hold afterwards.
    package func spawn(_ body: @escaping () async -> Void) {
        // The task takes the closure out, so that what it has captured is released under the lock too.
        let pending = Guarded<LoopBound<() async -> Void>?>(LoopBound(body, on: self))
        Task(executorPreference: LockingExecutor(loop: self)) {
            await pending.withLock { $0.take() }?.value()
        }
    }
}

private final class LockingExecutor: TaskExecutor {
    private let loop: EventLoop

    init(loop: EventLoop) {
        self.loop = loop
    }

    func enqueue(_ job: consuming ExecutorJob) {
        let job = UnownedJob(job)
        loop.post { [self] in
            loop.withLock { job.runSynchronously(on: asUnownedTaskExecutor()) }
        }
    }
}
