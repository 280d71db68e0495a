import KineticsModel
import KineticsProtocol
import KineticsSystem

/// One consumer's requests: which are taken, when they are cancelled, how much more may come, and the goodbye.
package final class ProviderChannel: Channel {
    /// A request from its arrival until its runner has finished it. A cancelled one stays, since it still takes memory.
    private struct Job {
        let size: Int
        let deadline: Instant
        let isSend: Bool
        /// Nil once it is cancelled.
        var handler: (any Cancellable)?
    }

    /// The wait, after the goodbye, for the consumer to confirm what it was sent.
    private struct Goodbye {
        let alarm: Alarm
        /// How much the consumer had confirmed when the alarm was set.
        var bytesAcknowledged: UInt64 = 0
    }

    private let runner: any RequestRunner
    private let provider: Provider
    private let consumerLoad: ConsumerLoad
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    private var jobs: [UInt64: Job] = [:]
    private var load: Load = Load()
    private var bufferedBytes: Int = 0
    private var lastAccepted: UInt64 = 0
    private var goodbye: Goodbye?
    private var deadlineAlarm: Alarm?
    /// These two are made on first use, so that a channel of plain calls pays nothing for them.
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    private var streams: OpenStreams?
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    private var progress: ProgressNotes?

    init(
        _ notice: ChannelOpened, runner: any RequestRunner, consumerLoad: ConsumerLoad, provider: Provider,
        context: ChannelContext
    ) {
        self.runner = runner
        self.consumerLoad = consumerLoad
        self.provider = provider
        super.init(id: notice.channel, purpose: notice.purpose, isProvider: true, context: context)
        deadlineAlarm = Alarm(on: context.scheduler) { [unowned self] in expireJobs() }
    }

    var isSettled: Bool { end?.isSettled ?? true }
    var hasJobs: Bool { !jobs.isEmpty }
    package var laneSocket: (any LaneSocket)? { lane?.socket }

    // MARK: Jobs

    /// Ends a job. The answer is dropped if the job was cancelled, since the call has then ended at the consumer.
    package func finish(_ number: UInt64, with answer: OutgoingMessage?) {
        streams?.finish(number)
        progress?.finish(number)
        guard let job = jobs.removeValue(forKey: number) else { return }
        provider.handlerReturned()
        if end == nil, jobs.isEmpty { provider.forget(self) }
        charge(requests: -1, bytes: -job.size)
        if job.handler != nil, let answer { send(answer, answering: number) }
        takeStock()
        if end?.wantsToSend == true { scheduleFlush() }
    }

    /// A send may be answered at any time, even after its job is finished.
    package func send(_ answer: OutgoingMessage, answering number: UInt64) {
        guard let end else { return }
        answer.id = number
        end.enqueue(answer)
        goodbye?.alarm.set(after: Limits.stalledPeer)
        scheduleFlush()
    }

    /// For a runner that is about to take this request. The stream ends with the job.
    package func openStream(for request: IncomingMessage) -> OutgoingStream { openStreams().open(for: request) }

    /// The routes of the streams that are open or partly asked for, all of which passed the rules as they were then.
    package var streamRoutes: Set<[UInt8]> {
        var routes = streams?.routes ?? []
        if let route = end?.unfinishedStream { routes.insert(route) }
        return routes
    }

    /// Streams take no items until `releaseStreams`.
    package func holdStreams() { openStreams().hold() }

    package func releaseStreams(refusing refusals: [[UInt8]: AppKineticsError]) {
        if let route = end?.unfinishedStream, let refusal = refusals[route] {
            end?.refuseUnfinished(with: refusal.mark)
        }
        streams?.release(refusing: refusals)
    }

    /// Only for a request that wants progress.
    package func report(_ note: CallProgress, for number: UInt64) {
        guard jobs[number]?.handler != nil, end != nil else { return }
        if progress == nil { progress = ProgressNotes(of: self) }
        progress?.note(note, for: number)
    }

    /// Ends a call with an error, without waiting for its handler, which is cancelled.
    func abort(_ number: UInt64, because reason: AppKineticsError) {
        cancelJob(number)
        closingOnError {
            send(OutgoingMessage(.failure, body: EncodedValue(try [UInt8](cbor: WireError(reason)))), answering: number)
        }
    }

    func cancelAllJobs() { cancelJobs { _ in true } }

    private func openStreams() -> OpenStreams {
        let open = streams ?? OpenStreams(of: self)
        streams = open
        return open
    }

    private func startJob(for request: IncomingMessage, leases: [DescriptorLease]) throws {
        guard request.mark == 0 else {
            throw runner.refusal(numbered: Int(request.mark), of: try Route(bytes: request.route))
        }
        try consumerLoad.check()
        let deadline =
            request.timeout == 0
            ? Instant.never : context.scheduler.now.adding(nanoseconds: Int64(request.timeout) * 1_000_000)
        guard let work = try runner.start(request, leases: leases, deadline: deadline, on: self) else { return }
        jobs[request.id] = Job(
            size: work.size, deadline: deadline, isSend: request.kind == .send, handler: work.handler)
        provider.handlerStarted()
        charge(requests: 1, bytes: work.size)
        deadlineAlarm?.set(noLaterThan: deadline)
    }

    private func cancelJob(_ number: UInt64) {
        streams?.end(number, because: AppKineticsError(.cancelled, "The caller no longer reads the stream."))
        progress?.forget(number)
        let handler = jobs[number]?.handler.take()
        handler?.cancel()
    }

    private func cancelJobs(where isUnwanted: (Job) -> Bool) {
        let numbers = jobs.compactMap { isUnwanted($0.value) ? $0.key : nil }
        for number in numbers.sorted() { cancelJob(number) }
    }

    private func expireJobs() {
        let now = context.scheduler.now
        cancelJobs { $0.deadline <= now }
        for job in jobs.values where job.deadline > now { deadlineAlarm?.set(noLaterThan: job.deadline) }
    }

    // MARK: Goodbye

    func sayGoodbye() {
        guard let end else {
            close(because: Provider.closing)
            return
        }
        goodbye = Goodbye(alarm: Alarm(on: context.scheduler) { [unowned self] in closeIfConsumerIsStopped() })
        closingOnError { try end.signal(.goodbye, about: lastAccepted) }
        awaitConfirmation()
        scheduleFlush()
    }

    /// The wait starts afresh whenever the consumer has taken more of its answers, so a slow one loses nothing.
    private func awaitConfirmation() {
        guard let goodbye, let end, !end.isSettled else { return }
        if !goodbye.alarm.isSet || end.bytesAcknowledged > goodbye.bytesAcknowledged {
            self.goodbye?.bytesAcknowledged = end.bytesAcknowledged
            goodbye.alarm.set(after: Limits.stalledPeer)
        }
    }

    /// A stopped consumer must not keep this process from ending. What has been written still reaches it. One that runs
    /// is waited for, since it may be busy or have no room yet for a reply's attachments.
    private func closeIfConsumerIsStopped() {
        guard jobs.isEmpty, !isSuspended, !isSettled else { return }
        if isPeerStopped {
            close(because: Provider.closing)
        } else {
            goodbye?.alarm.set(after: Limits.stalledPeer)
        }
    }

    // MARK: Channel

    override func handle(_ message: IncomingMessage, leases: [DescriptorLease]) throws {
        if let check = provider.beforeTakingWork, !purpose.isUnlockTraffic { check(false) }
        guard goodbye == nil else { return }
        guard message.id > lastAccepted else { throw AppKineticsError.violation("a request number twice") }
        lastAccepted = message.id
        do {
            try startJob(for: message, leases: leases)
        } catch {
            // Sealed now, so that it arrives no later than the acknowledgement that would mean "delivered".
            try end?.signal(.refusal, about: message.id, body: [UInt8](cbor: WireError(error)))
        }
    }

    override func handle(_ event: ChannelEnd.Event) throws {
        switch event {
        case .cancelled(let number):
            cancelJob(number)
            try end?.withdraw(number)
        case .itemCredit(let number, let total): try streams?.receiveCredit(total, for: number)
        default: break
        }
    }

    override func progressed() throws {
        takeStock()
        guard let end else { return }
        streams?.giveTurns()
        // Unlock traffic is small, and its senders have proved little.
        guard end.unfinishedBytes == 0 || !purpose.isUnlockTraffic else {
            throw AppKineticsError.violation("an oversized request")
        }
        // What one frame could have held is let through in pieces too, and refused once it is whole.
        let isGrowing = end.unfinishedBytes >= Outbox.largestPiece
        // A refusal would not stop either of these from growing, so the channel is closed instead.
        if isGrowing || end.unacknowledgedBytes > 2 * Limits.windowBytes { try consumerLoad.check() }
    }

    override func resume(on transport: any Transport, from sequence: UInt64) {
        // The time without a transport is not the consumer's fault.
        if isSuspended { goodbye?.alarm.set(after: Limits.stalledPeer) }
        super.resume(on: transport, from: sequence)
    }

    package override func flush() {
        streams?.sendBatches()
        super.flush()
        streams?.giveTurns()
        // Replies that have now left were part of the load.
        guard end?.withholdsCredit == true else { return }
        updateCredit()
        if end?.withholdsCredit == false { scheduleFlush() }
    }

    override func closed(because reason: AppKineticsError) {
        super.closed(because: reason)
        provider.remove(self)
        deadlineAlarm.take()?.cancel()
        goodbye.take()?.alarm.cancel()
        progress?.stop()
        // A sender need not stay for its sends, but nobody is left to want the answer to a call.
        cancelJobs { !$0.isSend }
        takeStock()
    }

    // MARK: Load

    /// Brings the accounts, the credit and the alarms up to date after any change.
    private func takeStock() {
        chargeBuffers()
        updateCredit()
        if !isBusy, jobs.isEmpty { deadlineAlarm?.cancel() }
        awaitConfirmation()
        provider.progress.report(())
    }

    private func charge(requests: Int, bytes: Int) {
        load.add(requests: requests, bytes: bytes)
        consumerLoad.total.add(requests: requests, bytes: bytes)
    }

    /// Buffers count against the app but not the channel. Otherwise withheld credit could keep a request that has
    /// partly arrived from ever being completed.
    private func chargeBuffers() {
        let bytes = end.map { $0.unfinishedMemory + $0.queuedBytes + $0.unacknowledgedBytes } ?? 0
        consumerLoad.total.bytes += bytes - bufferedBytes
        bufferedBytes = bytes
    }

    private func updateCredit() {
        guard let end else { return }
        let wasWithholding = end.withholdsCredit
        end.withholdsCredit =
            load.requests + end.queuedMessages > Limits.unansweredCalls
            || load.bytes + end.queuedBytes > Limits.unansweredBytes
        if wasWithholding, !end.withholdsCredit { room?.restartWait() }
    }
}
