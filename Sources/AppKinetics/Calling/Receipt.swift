import KineticsChannel
import KineticsSystem

/// Proof that a send was delivered. Keep it if you want the reply that may follow.
public final class Receipt: Sendable {
    private let call: LoopBound<PendingCall>
    private let route: KnownRoute
    private let lateAnswer: Promise<Answer>
    private let calls: Calls
    private let isAwaited: Guarded<Bool> = Guarded(false)

    init(for call: LoopBound<PendingCall>, on route: KnownRoute, answer: Promise<Answer>, calls: Calls) {
        self.call = call
        self.route = route
        self.calls = calls
        lateAnswer = answer
    }

    deinit { calls.consumer.withLock { $0.cancel(call.value) } }

    /// Nil where the channel ends first, which after delivery is no failure.
    package func replyIfAny() async throws -> Reply? {
        guard let answer = try? await answer() else { return nil }
        return try withExtendedLifetime(self) { try calls.reply(from: answer, on: route) }
    }

    /// Waits for the reply. A provider need not send one, so cancel the task to stop waiting.
    ///
    /// Only one task can wait. While it does, this throws `invalidArgument` in any other.
    public func reply() async throws -> Reply {
        let answer = try await answer()
        return try withExtendedLifetime(self) { try calls.reply(from: answer, on: route) }
    }

    private func answer() async throws -> Answer {
        try isAwaited.withLock { isAwaited in
            guard !isAwaited else {
                throw AppKineticsError(
                    .invalidArgument, "Another task is waiting for this reply. Wait in one task, and share its result."
                ).delivered(.yes)
            }
            isAwaited = true
        }
        defer { isAwaited.withLock { $0 = false } }
        return try await lateAnswer.value
    }
}
