import KineticsChannel
import KineticsProtocol
import KineticsSystem

/// A call that a thread makes without a task, which spares a C program two changes of thread.
package struct DirectCall: Sendable {
    /// Decodes the answer, or throws what the call failed with.
    package typealias Outcome = @Sendable () throws -> Reply

    private struct Observer: Caller {
        let route: KnownRoute
        let calls: Calls
        let onEnd: @Sendable (@escaping Outcome) -> Void

        func wasDelivered() {}

        func ended(with outcome: Result<Answer, any Error>) {
            onEnd { [route, calls] in try calls.reply(from: outcome.get(), on: route) }
        }
    }

    private let call: LoopBound<PendingCall>
    private let consumer: LoopBound<Consumer>

    /// Nil, with nothing sent, where the request concerns the foreground and so needs a task.
    ///
    /// `onEnd` runs once, under the loop's lock. With `readsOwnReply`, this may wait a moment for the reply.
    package init?(
        from app: Application, to address: String, service: String, version: String, method: String, params: Value,
        timeout: Duration?, readsOwnReply: Bool, onEnd: @escaping @Sendable (@escaping Outcome) -> Void
    ) throws {
        let calls = app.session.calls
        let route = try calls.route(service: service, version: version, method: method)
        guard !route.isForeground else { return nil }
        let pending = PendingCall(
            try MessageBody(params: params).request(.call, on: route),
            to: Consumer.Target(purpose: route.purpose, address: address), timeout: timeout)
        consumer = calls.consumer
        call = LoopBound(pending, on: consumer.loop)
        calls.start(
            pending, for: Observer(route: route, calls: calls, onEnd: onEnd),
            waitingFor: readsOwnReply ? ReplyWait.forOwnThread : 0)
    }

    package func cancel() { consumer.withLock { $0.cancel(call.value) } }
}
