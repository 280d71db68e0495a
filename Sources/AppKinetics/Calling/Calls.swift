import KineticsChannel
import KineticsProtocol
import KineticsSystem

/// Lets tasks make requests: it encodes them for the `Consumer`, waits, and decodes what comes back.
final class Calls: Sendable {
    private struct WaitingTask: Caller {
        /// Resumed with the answer to a call, or with nil on the delivery of a send.
        var continuation: UnsafeContinuation<Answer?, any Error>?
        /// For the answer that may follow a send.
        let lateAnswer: Promise<Answer>?
        let progress: ProgressRelay?

        mutating func wasDelivered() { continuation.take()?.resume(returning: nil) }

        func progressed(_ note: CallProgress) { progress?.pass(note) }

        mutating func ended(with outcome: Result<Answer, any Error>) {
            lateAnswer?.resolve(outcome)
            continuation.take()?.resume(with: outcome.map { $0 })
        }
    }

    let consumer: LoopBound<Consumer>
    private let routes: LoopBound<RouteTable>
    private let events: LoopBound<EventBroadcaster>

    init(consumer: LoopBound<Consumer>, routes: LoopBound<RouteTable>, events: LoopBound<EventBroadcaster>) {
        self.consumer = consumer
        self.routes = routes
        self.events = events
    }

    func route(service: String, version: String, method: String) throws -> KnownRoute {
        try routes.withLock { try $0.route(service: service, version: version, method: method) }
    }

    // This and `perform` are inlined because each async frame costs a look at the executor, under the task's lock.
    @inline(__always) func call(
        _ target: Consumer.Target, _ route: KnownRoute, _ body: MessageBody, timeout: Duration?,
        needing feature: Feature? = nil, progress: ProgressRelay? = nil
    ) async throws -> Reply {
        let call = PendingCall(try body.request(.call, on: route), to: target, timeout: timeout, needing: feature)
        call.wantsProgress = progress != nil
        guard let answer = try await perform(call, progress: progress) else { return Reply() }
        return try reply(from: answer, on: route)
    }

    func send(_ target: Consumer.Target, _ route: KnownRoute, _ body: MessageBody, timeout: Duration?) async throws
        -> Receipt
    {
        let call = PendingCall(try body.request(.send, on: route), to: target, timeout: timeout)
        let lateAnswer = Promise<Answer>()
        _ = try await perform(call, lateAnswer: lateAnswer)
        return Receipt(for: LoopBound(call, on: consumer.loop), on: route, answer: lateAnswer, calls: self)
    }

    /// Returns once the provider has the request.
    func stream(
        _ target: Consumer.Target, _ route: KnownRoute, _ body: MessageBody, timeout: Duration?,
        progress: ProgressRelay?
    ) async throws -> ReplyStream {
        let request = PendingCall(try body.request(.stream, on: route), to: target, timeout: timeout, needing: .streams)
        let call = consumer.withLock {
            LoopBound(StreamCall(starting: request, with: $0, progress: progress), on: consumer.loop)
        }
        let delivery = call.withLock { $0.delivery }
        try await withTaskCancellationHandler {
            try await delivery.uncancellableValue
        } onCancel: {
            call.post { $0.cancel() }
        }
        return ReplyStream(of: call, on: route, progress: progress, calls: self)
    }

    /// Throws the error that the provider answered with.
    func reply(from answer: Answer, on route: KnownRoute) throws -> Reply {
        guard answer.message.kind == .reply else {
            throw (try? answer.message.body.array.decodeCBOR(WireError.self))?.error(delivered: .yes)
                ?? AppKineticsError.violation("a malformed error").delivered(.yes)
        }
        do {
            let body = try MessageBody(answer.message, leases: answer.leases)
            try route.method?.checkReply(params: body.params)
            if body.foreground.preference != nil { events.withLock { $0.relay(body.foreground, from: answer.sender) } }
            return Reply(params: body.params, attachments: body.attachments, foreground: body.foreground)
        } catch let error as AppKineticsError {
            throw error.delivered(.yes)
        }
    }

    /// Returns the answer to a call, or nil once a send is delivered.
    @inline(__always) private func perform(
        _ call: PendingCall, lateAnswer: Promise<Answer>? = nil, progress: ProgressRelay? = nil
    ) async throws -> Answer? {
        let boundCall = LoopBound(call, on: consumer.loop)
        return try await withTaskCancellationHandler {
            try await withUnsafeThrowingContinuation { continuation in
                start(call, for: WaitingTask(continuation: continuation, lateAnswer: lateAnswer, progress: progress))
            }
        } onCancel: {
            // The runtime holds the task's lock here, and the loop resumes tasks while it holds its own.
            consumer.post { $0.cancel(boundCall.value) }
        }
    }

    /// See `QuickReplies` for why a task on another thread than the loop's may read its reply itself.
    func start(_ call: PendingCall, for caller: some Caller, waitingFor nanoseconds: Int = ReplyWait.forTask) {
        var channel: ConsumerChannel?
        let begun: (lane: StreamLane, wait: ReplyWait)? = consumer.withLock {
            $0.start(call, for: caller)
            guard nanoseconds > 0, !consumer.loop.isOwnThread, let lane = call.laneToItself as? StreamLane else {
                return nil
            }
            // A task's next call may come from any thread, so only a program's own thread keeps the lane.
            if nanoseconds == ReplyWait.forOwnThread { channel = call.channel }
            return lane.beginWait().map { (lane, $0) }
        }
        guard var begun else { return }
        // While the loop writes the rest of a large request it reads too, and this thread could miss the reply.
        let isWritten = nanoseconds == ReplyWait.forTask || consumer.loop.withLock { begun.lane.queuedBytes == 0 }
        if isWritten { begun.wait.run(nanoseconds: nanoseconds) }
        consumer.loop.withLock { begun.lane.endWait(begun.wait, for: call) { channel.take()?.unansweredCount == 0 } }
    }
}

extension MessageBody {
    /// Throws if the method's definition does not allow it.
    func request(_ kind: ChannelHeader.Kind, on route: KnownRoute) throws -> OutgoingMessage {
        try route.method?.checkRequest(params: params, attachments: attachments.count, isStream: kind == .stream)
        return try message(kind, route: route.route.bytes)
    }
}
