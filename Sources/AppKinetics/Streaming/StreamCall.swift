import KineticsChannel
import KineticsSystem

/// A stream's request on the loop, and the one task at a time that waits for it.
final class StreamCall {
    enum Step {
        case items(Answer)
        /// Every item has been taken.
        case ended(Result<Answer, any Error>)
        case wait(Promise<Void>)
    }

    /// Kept once the provider has the request, and broken if the call ends before that.
    let delivery: Promise<Void> = Promise()
    private let call: PendingCall
    private let consumer: Consumer
    private let progress: ProgressRelay?
    private var outcome: Result<Answer, any Error>?
    private var change: Promise<Void>?

    init(starting call: PendingCall, with consumer: Consumer, progress: ProgressRelay?) {
        self.call = call
        self.consumer = consumer
        self.progress = progress
        call.wantsProgress = progress != nil
        consumer.start(call, for: self)
    }

    func nextStep() -> Step {
        if let items = consumer.takeItems(of: call) { return .items(items) }
        if let outcome { return .ended(outcome) }
        let next = Promise<Void>()
        change = next
        return .wait(next)
    }

    /// A stream whose unread items have been dropped must not look complete, even if its reply has come.
    func cancel() {
        consumer.cancel(call)
        if case .success = outcome {
            outcome = .failure(AppKineticsError(wrapping: CancellationError()).delivered(.yes))
        }
    }
}

extension StreamCall: Caller {
    func wasDelivered() { delivery.succeed(()) }

    func itemsArrived() {
        delivery.succeed(())
        change.take()?.succeed(())
    }

    func progressed(_ note: CallProgress) { progress?.pass(note) }

    func ended(with result: Result<Answer, any Error>) {
        outcome = result
        delivery.resolve(result.map { _ in })
        change.take()?.succeed(())
    }
}
