import KineticsCatalog
import KineticsChannel
import KineticsProtocol
import KineticsSystem

/// One consumer's requests, and the handlers that run for them. Use it under the loop's lock.
final class ProviderChannel: Channel, @unchecked Sendable {
    private struct Job {
        let size: Int
        let deadline: Instant
        let isSend: Bool
        /// Nil while the request is held.
        var task: Task<Void, Never>?
    }

    private var jobs: [UInt64: Job] = [:]
    /// Handlers that are still running count, even once their calls are cancelled.
    private var load: Load = Load()
    private let consumerLoad: ConsumerLoad
    private let sender: String
    private var bufferedBytes: Int = 0
    private var held: [Request] = []
    private var lastRoute: (route: KnownRoute, handler: Handler)?
    private var lastAccepted: UInt64 = 0
    private var hasSaidGoodbye: Bool = false
    private var deadlineAlarm: Alarm?

    init(_ notice: ChannelOpened, consumerLoad: ConsumerLoad, session: Session) {
        (self.consumerLoad, sender) = (consumerLoad, notice.peer.endpoint.bundleID)
        super.init(id: notice.channel, purpose: notice.purpose, isProvider: true, session: session)
        deadlineAlarm = Alarm(on: session.loop) { [unowned self] in expireJobs() }
    }

    var isSettled: Bool { end?.isSettled ?? true }

    func forgetRoute() { lastRoute = nil }

    func sayGoodbye() {
        guard end != nil else { return close(because: AppKineticsError(.providerExited, "The provider is closing.")) }
        hasSaidGoodbye = true
        closingOnError { try end?.signal(.goodbye, about: lastAccepted) }
        scheduleFlush()
    }

    // MARK: Channel

    override func handle(_ message: IncomingMessage, leases: [DescriptorLease]) throws {
        guard !hasSaidGoodbye else { return }
        guard message.id > lastAccepted else { throw AppKineticsError.violation("a request number twice") }
        lastAccepted = message.id
        do {
            guard message.mark == 0 else {
                throw AccessRules.error(numbered: Int(message.mark), for: try Route(bytes: message.route), from: sender)
            }
            try consumerLoad.check(for: sender)
            let (route, handler) = try resolve(message.route)
            let body = try MessageBody(message, leases: leases)
            try route.method?.checkRequest(params: body.params, attachments: body.attachments.count)
            let (deadline, size) = (
                message.timeout == 0 ? Instant.never : .now + .milliseconds(message.timeout), body.weight
            )
            if body.foreground.preference != nil, purpose == .service {
                session.events.relay(body.foreground, from: sender)
            }
            let request = Request(
                sender: sender, route: route, body: consume body, expectsReply: message.kind == .call,
                origin: Request.Origin(channel: id, number: message.id, deadline: deadline))
            charge(requests: 1, bytes: size)
            jobs[message.id] = Job(
                size: size, deadline: deadline, isSend: message.kind == .send,
                task: handler.map { start($0, with: request, size: size) })
            if handler == nil { hold(request) }
            // Its sender waits only for the acknowledgement, whatever the handler goes on to do.
            if message.kind == .send { session.loop.hurryFlush() }
            deadlineAlarm?.set(noLaterThan: deadline)
        } catch {
            // Sealed now, so that it arrives no later than the acknowledgement that would mean "delivered".
            try end?.signal(.refusal, about: message.id, body: [UInt8](cbor: WireError(error)))
        }
    }

    override func handle(_ event: ChannelEnd.Event) throws {
        guard case .cancelled(let number) = event else { return }
        cancel(number)
        try end?.withdraw(number)
    }

    override func progressed() throws {
        settle()
        guard let end else { return }
        // Unlock traffic is small, and its senders have proved little.
        guard end.unfinishedBytes == 0 || !purpose.isUnlockTraffic else {
            throw AppKineticsError.violation("an oversized request")
        }
        // A refusal would not stop either of these from growing.
        if end.unfinishedBytes > 0 || end.unacknowledgedBytes > 2 * Limits.windowBytes {
            try consumerLoad.check(for: sender)
        }
    }

    private func settle() {
        chargeBuffers()
        updateCredit()
        if !isBusy, jobs.isEmpty { deadlineAlarm?.cancel() }
        session.provider.onProgress?()
    }

    override func flush() {
        super.flush()
        // Replies that have now left were part of the load.
        guard end?.withholdsCredit == true else { return }
        updateCredit()
        if end?.withholdsCredit == false { scheduleFlush() }
    }

    override func closed(because reason: AppKineticsError) {
        super.closed(because: reason)
        session.provider.channels[id] = nil
        chargeBuffers()
        deadlineAlarm.take()?.cancel()
        // A sender need not stay for its sends, but nobody is left to want the answer to a call.
        for (number, job) in jobs where !job.isSend || session.endReason != nil { cancel(number) }
        session.provider.onProgress?()
    }

    // MARK: Running handlers

    func releaseHeld() {
        let requests = held
        held = []
        for request in requests {
            let number = request.origin.number
            guard let size = jobs[number]?.size else { continue }
            let handler = Result { try session.provider.handler(for: request.route.route.service, purpose: purpose) }
            switch handler {
            case .success(nil): hold(request)
            case .success(let handler?): jobs[number]?.task = start(handler, with: request, size: size)
            case .failure(let error):
                jobs[number]?.task = start(Handler { _ in throw error }, with: request, size: size)
            }
        }
    }

    private func hold(_ request: Request) {
        held.append(request)
        session.provider.holding[id] = self
    }

    private func resolve(_ bytes: [UInt8]) throws -> (KnownRoute, Handler?) {
        if let lastRoute, lastRoute.route.route.bytes == bytes { return lastRoute }
        let route = try Route(bytes: bytes)
        let handler = try session.provider.handler(for: route.service, purpose: purpose)
        let known = try KnownRoute(route, definitions: session.definitions)
        lastRoute = handler.map { (known, $0) }
        return (known, handler)
    }

    private func start(_ handler: Handler, with request: Request, size: Int) -> Task<Void, Never> {
        session.provider.runningHandlers += 1
        return Task(executorPreference: session.loop) {
            var message: OutgoingMessage?
            do {
                if var reply = try await handler.run(request) ?? (request.expectsReply ? Reply() : nil) {
                    if !reply.attachments.isEmpty { try await self.session.prepare(&reply, for: request.sender) }
                    message = try reply.message(on: request.route)
                }
            } catch { message = OutgoingMessage.failure(error, on: request.route) }
            self.session.loop.withLock { self.finish(request.origin.number, size: size, with: message) }
        }
    }

    func send(_ answer: OutgoingMessage, answering number: UInt64) {
        answer.id = number
        end?.enqueue(answer)
        scheduleFlush()
    }

    private func finish(_ number: UInt64, size: Int, with message: OutgoingMessage?) {
        session.provider.runningHandlers -= 1
        session.provider.lastActivity = .now
        charge(requests: -1, bytes: -size)
        // A cancelled call has ended at the consumer already.
        if jobs.removeValue(forKey: number) != nil, let message { send(message, answering: number) }
        settle()
        if end?.wantsToSend == true { scheduleFlush() }
    }

    private func cancel(_ number: UInt64) {
        guard let job = jobs.removeValue(forKey: number) else { return }
        if let task = job.task {
            // Cancellation runs the handler's own code, which must not run under the lock.
            session.loop.post { task.cancel() }
        } else {
            charge(requests: -1, bytes: -job.size)
            held.removeAll { $0.origin.number == number }
        }
    }

    private func expireJobs() {
        let now = Instant.now
        for (number, job) in jobs {
            job.deadline <= now ? cancel(number) : deadlineAlarm?.set(noLaterThan: job.deadline) ?? ()
        }
    }

    private func charge(requests: Int, bytes: Int) {
        load.add(requests: requests, bytes: bytes)
        consumerLoad.total.add(requests: requests, bytes: bytes)
    }

    /// They do not count towards the channel's own load, or withheld credit could keep a request from ever finishing.
    private func chargeBuffers() {
        let bytes = end.map { $0.unfinishedBytes + $0.queuedBytes + $0.unacknowledgedBytes } ?? 0
        consumerLoad.total.bytes += bytes - bufferedBytes
        bufferedBytes = bytes
    }

    private func updateCredit() {
        guard let end else { return }
        end.withholdsCredit =
            load.requests + end.queuedMessages > Limits.unansweredCalls
            || load.bytes + end.queuedBytes > Limits.unansweredBytes
    }
}
