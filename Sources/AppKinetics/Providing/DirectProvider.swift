import CLinux
import KineticsChannel
import KineticsProtocol
import KineticsSystem

/// Hands requests to a program that answers them on threads of its own. No task runs for them, and the thread that
/// answers one writes the reply itself.
package final class DirectProvider: Sendable {
    /// Runs under the loop's lock, and must not answer before it returns.
    package typealias Taker = @Sendable (DirectJob) -> Void

    private final class State {
        /// Where the last request came from, and so the next one probably will.
        var lastLane: (any LaneSocket)?
        /// Whether a thread is in `readBriefly`, and whether it has been woken for a request from elsewhere.
        var isReading: Bool = false
        var isWoken: Bool = false
    }

    private let app: Application
    private let waker: Descriptor
    private let state: LoopBound<State>

    /// `waker` is a `Descriptor.counter` for this object's own use.
    package init(for app: Application, waker: Descriptor) {
        self.app = app
        self.waker = waker
        let state = LoopBound(State(), on: app.session.loop)
        self.state = state
        app.whenEnded { _ in state.value.lastLane = nil }
    }

    package func provide(_ service: ServiceKey, to taker: @escaping Taker) async throws {
        try await app.provide([service], with: .direct(self, taker))
    }

    func start(_ request: Request, on channel: ProviderChannel, for taker: Taker) -> any Cancellable {
        state.value.lastLane = channel.laneSocket
        let job = DirectJob(request, on: channel, in: app.session)
        taker(job)
        if state.value.isReading, !exchange(&state.value.isWoken, with: true) { eventfd_write(waker.number, 1) }
        return job
    }

    /// For a thread that is about to sleep until a request comes. Like a caller with `QuickReplies`, it first waits a
    /// moment on the busy lane itself, which spares two changes of thread.
    ///
    /// `isWanted` is asked under the loop's lock, so that no request can slip in before the wait. Returns false where a
    /// signal handler has run.
    package func readBriefly(nanoseconds: Int, if isWanted: () -> Bool) -> Bool {
        let begun: (lane: StreamLane, wait: ReplyWait)? = state.withLock { state in
            guard !state.isReading, isWanted(), let lane = state.lastLane.take() as? StreamLane,
                let wait = lane.beginWaitForRequest()
            else { return nil }
            state.isReading = true
            return (lane, wait)
        }
        guard var begun else { return true }
        let isUndisturbed = begun.wait.run(nanoseconds: min(nanoseconds, ReplyWait.forOwnThread), orUntil: waker)
        state.withLock { state in
            state.isReading = false
            var count: eventfd_t = 0
            if exchange(&state.isWoken, with: false) { eventfd_read(waker.number, &count) }
            begun.lane.endWaitForRequest(begun.wait) { state.lastLane === begun.lane }
        }
        return isUndisturbed
    }
}
