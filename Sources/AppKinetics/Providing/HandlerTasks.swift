import KineticsChannel
import KineticsSystem

/// The tasks that run handlers. One that is done waits for the next request, since making a task and ending it costs
/// more than waking one.
final class HandlerTasks {
    struct Job {
        let handler: TaskHandler
        let request: Request
        let channel: LoopBound<ProviderChannel>
    }

    /// One task. Cancelling it cancels the job that it has.
    private final class Worker: Cancellable {
        var task: LoopTask?
        /// Set while it waits. It is resumed with nil to end it.
        var nextJob: UnsafeContinuation<Job?, Never>?
        /// A task stays cancelled, so this one gets no further job.
        private(set) var isCancelled: Bool = false

        func cancel() {
            isCancelled = true
            task?.cancel()
        }
    }

    private static let mostIdle: Int = 64

    private let attachments: AttachmentPreparer
    private let failures: UnheardFailures
    private let loop: EventLoop
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    private var idle: [Worker] = []
    private var hasEnded: Bool = false

    init(attachments: AttachmentPreparer, failures: UnheardFailures, on loop: EventLoop) {
        self.attachments = attachments
        self.failures = failures
        self.loop = loop
    }

    /// Jobs begin in the order of these calls. Each ends with its channel's `finish`.
    func start(_ job: Job) -> any Cancellable {
        // Seen from another thread, an idle task may not have suspended yet, and would then run ahead of its turn.
        if loop.isOwnThread, let worker = idle.popLast() {
            worker.nextJob.take()?.resume(returning: job)
            return worker
        }
        let worker = Worker()
        // The task takes the job out, or it would keep that request and its attachments for as long as it lives.
        let first = Guarded<Job?>(job)
        let bound = LoopBound((tasks: self, worker: worker), on: loop)
        let task = Task.detached(executorPreference: loop) { [attachments, failures] in
            await HandlerTasks.work(from: first, as: bound, using: attachments, failures)
        }
        worker.task = LoopTask(task, on: loop)
        return worker
    }

    func apply(_ change: SessionChange) {
        guard case .ended = change else { return }
        hasEnded = true
        for worker in idle { dismiss(worker) }
        idle = []
    }

    private static func work(
        from first: Guarded<Job?>, as bound: LoopBound<(tasks: HandlerTasks, worker: Worker)>,
        using attachments: AttachmentPreparer, _ failures: UnheardFailures
    ) async {
        var next = first.withLock { $0.take() }
        while let job = next.take() {
            // These are taken out again, or the task would keep them while it waits.
            var channel: LoopBound<ProviderChannel>? = job.channel
            let number = job.request.origin.number
            var answer = await answer(consume job, using: attachments, failures)
            let isSpent = Task.isCancelled
            next = await withUnsafeContinuation { continuation in
                bound.withLock {
                    channel.take()?.value.finish(number, with: answer.take())
                    $0.tasks.rest($0.worker, until: continuation, isSpent: isSpent)
                }
            }
        }
    }

    @inline(__always) private static func answer(
        _ job: consuming Job, using attachments: AttachmentPreparer, _ failures: UnheardFailures
    ) async -> OutgoingMessage? {
        let request = job.request
        let handler = job.handler
        return await OutgoingMessage.answer(to: request.sender, on: request.route, using: attachments) {
            do {
                return try await handler.run(request) ?? (request.expectsReply ? Reply() : nil)
            } catch {
                failures.note(error, of: request)
                throw error
            }
        }
    }

    private func rest(_ worker: Worker, until continuation: UnsafeContinuation<Job?, Never>, isSpent: Bool) {
        worker.nextJob = continuation
        if isSpent || worker.isCancelled || hasEnded || idle.count >= Self.mostIdle {
            dismiss(worker)
        } else {
            idle.append(worker)
        }
    }

    private func dismiss(_ worker: Worker) {
        worker.task = nil
        worker.nextJob.take()?.resume(returning: nil)
    }
}
