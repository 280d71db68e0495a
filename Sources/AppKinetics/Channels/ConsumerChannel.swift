import KineticsChannel
import KineticsProtocol
import KineticsSystem

/// The requests to one app, in order, and their deadlines. Use it under the loop's lock.
final class ConsumerChannel: Channel, @unchecked Sendable {
    private enum Opening {
        case unasked
        case asked(for: Route)
        /// The provider cannot start without the password. Deadlines stand still meanwhile.
        case awaitingPerson(since: Instant, Task<Void, Never>)
    }

    /// The broker's reasons for not opening a channel that concern its first request only.
    private static let routeRefusals: Set<AppKineticsError.Code> = [
        .serviceNotFound, .serviceVersionNotFound, .notAllowed, .serviceDisabled, .versionDisabled, .methodDisabled,
    ]

    let target: Consumer.Target
    private var opening: Opening = .unasked
    /// Requests that have no number yet. Those that have ended are skipped, and swept out now and then.
    private var waiting: Queue<PendingCall> = Queue()
    private var hasHeardGoodbye: Bool = false
    private var endedWhileWaiting: Int = 0
    /// Numbered requests that a caller waits for.
    private var unanswered: [UInt64: PendingCall] = [:]
    private var undelivered: Queue<PendingCall> = Queue()
    /// Delivered sends that may still get a reply.
    private var answerable: [UInt64: PendingCall] = [:]
    private var oldestAnswerable: UInt64 = 0
    private var lastNumber: UInt64 = 0
    private var deadlineAlarm: Alarm?

    init(to target: Consumer.Target, session: Session) {
        self.target = target
        super.init(id: ChannelID(), purpose: target.purpose, isProvider: false, session: session)
        deadlineAlarm = Alarm(on: session.loop) { [unowned self] in expireCalls() }
    }

    private var providerName: String { peer?.endpoint.bundleID ?? target.address ?? "The authentication delegate" }

    private var leaving: AppKineticsError {
        AppKineticsError(
            .providerExited, "\(providerName) keeps closing before it takes a request. See: appkinetics log")
    }

    func add(_ call: PendingCall) {
        (call.channel, call.number) = (self, 0)
        deadlineAlarm?.set(noLaterThan: call.deadline)
        guard let end, waiting.isEmpty, unanswered.count < Limits.unansweredCalls else {
            waiting.append(call)
            return self.end == nil ? requestOpening() : admitWaiting()
        }
        admit(call, to: end)
    }

    func requestOpening() {
        guard case .unasked = opening, let link = session.link,
            let first = waiting.elements.first(where: { !$0.hasEnded })
        else { return }
        let route = first.route.route
        opening = .asked(for: route)
        let display = link.isAdministrator ? OpenChannel.ownDisplay : nil
        link.notify(
            OpenChannel(
                channel: id, purpose: purpose, address: target.address, service: route.service, method: route.method,
                display: display))
    }

    /// Ends a request early, and tells the provider if it may have it.
    func abandon(_ call: PendingCall, because reason: AppKineticsError) {
        guard !call.hasEnded else { return }
        let (number, delivery) = (call.number, delivery(of: call))
        call.end(with: .failure(reason.delivered(delivery)))
        guard number != 0 else { return noteEndedWhileWaiting() }
        let isReplyWaiting = isAwaitingRoom(for: number)
        releaseRoom(for: number)
        // A send that has arrived is the provider's to finish.
        guard answerable.removeValue(forKey: number) == nil || isReplyWaiting else { return }
        unanswered[number] = nil
        closingOnError {
            if try end?.withdraw(number) == false { try end?.signal(.cancel, about: number) }
        }
        if undelivered.count > 2 * Limits.unansweredCalls { undelivered.removeAll(where: \.hasEnded) }
        admitWaiting()
        scheduleFlush()
    }

    // MARK: Channel

    override var address: String? { target.address }

    override func established() { admitWaiting() }

    override func expects(_ message: UInt64) -> Bool { unanswered[message] != nil || answerable[message] != nil }

    override func handle(_ message: IncomingMessage, leases: [DescriptorLease]) throws {
        take(message.id)?.end(with: .success(PendingCall.Answer(message, leases: leases, from: providerName)))
    }

    override func handle(_ event: ChannelEnd.Event) throws {
        switch event {
        case .refused(let number, let body):
            let error = try body.decodeCBOR(WireError.self).asOurs
            releaseRoom(for: number)
            take(number)?.end(with: .failure(error))
        case .goodbye(let lastAccepted):
            hasHeardGoodbye = true
            session.consumer.retire(self)
            let untaken = unanswered.values.filter { $0.number > lastAccepted && !$0.isDelivered }.sorted {
                $0.number < $1.number
            }
            for call in untaken {
                unanswered[call.number] = nil
                releaseRoom(for: call.number)
                try end?.withdraw(call.number)
            }
            undelivered.removeAll { $0.number > lastAccepted }
            for call in untaken + takeWaiting() {
                // A provider that takes nothing, time after time, must not keep this process opening channels.
                lastAccepted > 0 || call.noteRetry() ? session.consumer.submit(call) : call.end(with: .failure(leaving))
            }
        default: break
        }
    }

    override func progressed() throws {
        let lastDelivered = end?.lastDelivered ?? 0
        while let call = undelivered.first, call.number <= lastDelivered {
            undelivered.popFirst()
            guard !call.hasEnded else { continue }
            call.markDelivered()
            guard call.isSend else { continue }
            (unanswered[call.number], answerable[call.number]) = (nil, call)
            if answerable.count > Limits.answerableSends { forgetOldestSend() }
        }
        if !waiting.isEmpty { admitWaiting() }
        guard unanswered.isEmpty, waiting.isEmpty else { return }
        if !isBusy { deadlineAlarm?.cancel() }
        if hasHeardGoodbye, answerable.isEmpty { close(because: leaving) }
    }

    override func interrupt() {
        if case .awaitingPerson = opening { return }
        guard end == nil else { return super.interrupt() }
        let calls = takeWaiting()
        super.interrupt()
        calls.forEach(session.consumer.submit)
    }

    override func closed(because reason: AppKineticsError) {
        if reason.code == .locked, session.mayPrompt, !purpose.isUnlockTraffic, case .asked = opening,
            peer == nil
        {
            return askForPassword()
        }
        let (wasEstablished, lastOpening) = (end != nil, opening)
        let numbered = (Array(unanswered.values) + answerable.values).map { ($0, delivery(of: $0)) }
        super.closed(because: reason)
        session.consumer.retire(self)
        session.consumer.channels[id] = nil
        deadlineAlarm.take()?.cancel()
        (unanswered, answerable, undelivered, opening) = ([:], [:], Queue(), .unasked)
        if case .awaitingPerson(_, let task) = lastOpening { session.loop.post { task.cancel() } }
        for (call, delivery) in numbered { call.end(with: .failure(reason.delivered(delivery))) }
        for call in takeWaiting() {
            // None of these has left this process. They fail only if the reason holds for them too.
            var deservesRetry = reason.code == .providerExited && !wasEstablished && call.noteRetry()
            if case .asked(let route) = lastOpening, peer == nil, Self.routeRefusals.contains(reason.code) {
                deservesRetry = call.route.route != route
            }
            deservesRetry ? session.consumer.submit(call) : call.end(with: .failure(reason))
        }
    }

    // MARK: Bookkeeping

    private func admitWaiting() {
        guard let end else { return }
        while unanswered.count < Limits.unansweredCalls, let call = waiting.popFirst() { admit(call, to: end) }
    }

    private func admit(_ call: PendingCall, to end: ChannelEnd) {
        guard let message = call.message else { return }
        lastNumber += 1
        (call.number, message.id) = (lastNumber, lastNumber)
        if !call.isSend { message.deadline = call.deadline }
        unanswered[lastNumber] = call
        undelivered.append(call)
        end.enqueue(message)
        scheduleFlush()
    }

    private func take(_ number: UInt64) -> PendingCall? {
        unanswered.removeValue(forKey: number) ?? answerable.removeValue(forKey: number)
    }

    private func takeWaiting() -> [PendingCall] {
        defer { waiting = Queue() }
        return waiting.elements.filter { !$0.hasEnded }
    }

    private func noteEndedWhileWaiting() {
        endedWhileWaiting += 1
        guard endedWhileWaiting * 2 >= waiting.count else { return }
        waiting.removeAll(where: \.hasEnded)
        endedWhileWaiting = 0
        // Nobody is left to wait for the launch or the prompt.
        if waiting.isEmpty, end == nil { close(because: AppKineticsError(wrapping: CancellationError())) }
    }

    private func forgetOldestSend() {
        while answerable[oldestAnswerable] == nil { oldestAnswerable += 1 }
        let reason = AppKineticsError(
            .limitExceeded, "Only the latest \(Limits.answerableSends) sends on a channel can be answered.")
        if let oldest = answerable[oldestAnswerable] { abandon(oldest, because: reason) }
    }

    private func delivery(of call: PendingCall) -> Delivery {
        call.number == 0 ? .no : end?.delivery(of: call.number) ?? .no
    }

    // MARK: Deadlines

    private func expireCalls() {
        if case .awaitingPerson = opening { return }
        let now = Instant.now
        // Those that wait come first, so that ending one does not let another that has also expired be sent.
        for call in waiting.elements + unanswered.values where !call.hasEnded {
            guard call.deadline <= now else {
                deadlineAlarm?.set(noLaterThan: call.deadline)
                continue
            }
            let cause =
                session.link == nil
                ? "The broker is not running. See: appkinetics status" : "Allow more time, or see: appkinetics status"
            abandon(
                call,
                because: AppKineticsError(
                    .timedOut,
                    "\(providerName) did not answer within \(call.timeout?.inSeconds ?? "the deadline"). \(cause)"))
        }
    }

    private func askForPassword() {
        let task = Task(executorPreference: session.loop) { [session] in
            var failure: AppKineticsError?
            do { try await DelegateClient(session: session).unlock() } catch {
                failure = AppKineticsError(wrapping: error)
            }
            session.loop.withLock { self.personAnswered(failure) }
        }
        opening = .awaitingPerson(since: .now, task)
    }

    private func personAnswered(_ failure: AppKineticsError?) {
        guard case .awaitingPerson(let since, _) = opening else { return }
        opening = .unasked
        if let failure {
            return closed(because: AppKineticsError(.notAllowed, "\(providerName) could not be unlocked. \(failure)"))
        }
        let now = Instant.now
        for call in waiting.elements {
            guard let timeout = call.timeout else { continue }
            call.deadline = min(call.deadline + (now - since), now + timeout)
            deadlineAlarm?.set(noLaterThan: call.deadline)
        }
        requestOpening()
    }
}
