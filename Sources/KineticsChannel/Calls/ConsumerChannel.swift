import KineticsModel
import KineticsProtocol
import KineticsSystem

/// The requests to one app: their order, their deadlines, and which of them may try again on another channel.
package final class ConsumerChannel: Channel {
    private enum Opening {
        case unasked
        /// The broker has been asked for the channel, on behalf of a request with this route.
        case asked(route: [UInt8])
        /// The provider cannot start without the password, or without approval. Deadlines stand still meanwhile.
        case awaitingPerson(since: Instant, prompt: any Cancellable)
    }

    /// The broker's reasons for not opening a channel that concern its first request only.
    private static let routeRefusals: Set<AppKineticsError.Code> = [
        .serviceNotFound, .serviceVersionNotFound, .notAllowed, .serviceDisabled, .versionDisabled, .methodDisabled,
    ]

    let target: Consumer.Target
    private let consumer: Consumer
    private var opening: Opening = .unasked
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    private var waiting: WaitingCalls = WaitingCalls()
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    private var numbered: NumberedCalls = NumberedCalls()
    private var hasHeardGoodbye: Bool = false
    private var deadlineAlarm: Alarm?

    init(to target: Consumer.Target, consumer: Consumer, context: ChannelContext) {
        self.target = target
        self.consumer = consumer
        super.init(id: ChannelID(), purpose: target.purpose, isProvider: false, context: context)
        deadlineAlarm = Alarm(on: context.scheduler) { [unowned self] in expireCalls() }
    }

    package var unansweredCount: Int { numbered.unansweredCount }

    private var providerName: String { peer?.endpoint.bundleID ?? target.address ?? "The authentication delegate" }

    private var keepsClosing: AppKineticsError {
        AppKineticsError(
            .providerExited, "\(providerName) keeps closing before it takes a request. See: appkinetics log")
    }

    // MARK: Sending

    func add(_ call: PendingCall) {
        call.channel = self
        call.number = 0
        deadlineAlarm?.set(noLaterThan: call.deadline)
        guard let end else {
            waiting.append(call)
            requestOpening()
            return
        }
        if waiting.isEmpty, numbered.hasRoom {
            admit(call, to: end)
        } else {
            waiting.append(call)
            admitWaiting()
        }
    }

    func requestOpening() {
        guard case .unasked = opening, let relay = context.relay, let first = waiting.all.first?.message else { return }
        opening = .asked(route: first.route)
        closingOnError {
            let route = try Route(bytes: first.route)
            var request = OpenChannel(
                channel: id, purpose: purpose, address: target.address, service: route.service, method: route.method,
                display: relay.display)
            request.subscriber = target.subscriber
            relay.transport.notify(request)
        }
    }

    func giveCredit(_ total: UInt64, for stream: UInt64) {
        closingOnError { try end?.signal(.itemCredit, about: stream, body: CBORWriter.encode(.integer(Int64(total)))) }
        scheduleFlush()
    }

    private func admitWaiting() {
        guard let end else { return }
        while numbered.hasRoom, let call = waiting.popFirst() { admit(call, to: end) }
    }

    private func admit(_ call: PendingCall, to end: ChannelEnd) {
        guard let message = call.message else { return }
        do {
            try call.feature?.require(among: peer?.features, of: providerName)
        } catch {
            call.end(with: .failure(error))
            return
        }
        let number = numbered.add(call)
        call.number = number
        message.id = number
        if !call.isSend { message.deadline = call.deadline }
        if call.wantsProgress { message.wantsProgress = peer?.features?.contains(.streams) == true }
        end.enqueue(message)
        scheduleFlush()
    }

    // MARK: Ending

    /// Ends a request early, and tells the provider if it may have it.
    func abandon(_ call: PendingCall, because reason: AppKineticsError) {
        guard !call.hasEnded else { return }
        let number = call.number
        // A send that has arrived is the provider's to finish, unless its reply stands in the way of others.
        let concernsProvider = !(call.isSend && call.isDelivered) || isAwaitingRoom(for: number)
        call.end(with: .failure(reason.delivered(delivery(of: call))))
        if number == 0 {
            waiting.noteThatOneEnded()
            // Nobody is left to wait for the launch or the prompt.
            if waiting.isEmpty, end == nil { close(because: AppKineticsError(wrapping: CancellationError())) }
            return
        }
        remove(number)
        guard concernsProvider else { return }
        closingOnError {
            if try end?.withdraw(number) == false { try end?.signal(.cancel, about: number) }
        }
        admitWaiting()
        scheduleFlush()
    }

    /// Every numbered request leaves an open channel through here, so that no room stays reserved for its reply.
    @discardableResult
    private func remove(_ number: UInt64) -> PendingCall? {
        releaseRoom(for: number)
        return numbered.remove(number)
    }

    private func delivery(of call: PendingCall) -> Delivery {
        guard call.number != 0, let end else { return .no }
        return end.delivery(of: call.number)
    }

    private func resubmit(_ call: PendingCall, if mayRetry: Bool, elseFailWith reason: AppKineticsError) {
        if mayRetry {
            consumer.submit(call)
        } else {
            call.end(with: .failure(reason))
        }
    }

    private func heardRefusal(of number: UInt64, _ error: AppKineticsError) {
        guard let call = remove(number) else { return }
        // An older provider cannot tell a lack of consent from any other refusal, so the broker has to.
        let isUnclear = error.code == .notAllowed && peer?.features?.contains(.consent) != true
        // A request that the provider has answered before it was whole still waits to be sent, under this number.
        guard error.needsConsent || isUnclear, end?.delivery(of: number) != .no, consumer.awaitConsent(for: call) else {
            call.end(with: .failure(error))
            return
        }
        numbered.expectNoDelivery(of: call)
    }

    /// The requests that the provider has not taken go to another process, in their order.
    private func heardGoodbye(lastAccepted: UInt64) throws {
        hasHeardGoodbye = true
        consumer.retire(self)
        let untaken = numbered.unanswered { $0.number > lastAccepted && !$0.isDelivered }
        // Withdrawing may throw and close the channel, which ends only the requests that it still has.
        for call in untaken { try end?.withdraw(call.number) }
        for call in untaken { remove(call.number) }
        numbered.expectNoDelivery(after: lastAccepted)
        for call in untaken + waiting.takeAll() {
            // A provider that takes nothing, time after time, must not keep this process opening channels.
            resubmit(call, if: lastAccepted > 0 || call.noteRetry(), elseFailWith: keepsClosing)
        }
    }

    // MARK: Channel

    override var address: String? { target.address }

    override func established() { admitWaiting() }

    override func expects(_ message: UInt64) -> Bool { numbered.contains(message) }

    override func handle(_ message: IncomingMessage, leases: [DescriptorLease]) throws {
        let answer = Answer(message, leases: leases, from: providerName)
        guard message.kind == .items else {
            remove(message.id)?.end(with: .success(answer))
            return
        }
        guard let call = numbered[message.id] else { return }
        guard let items = call.items else { throw AppKineticsError.violation("items for a plain call") }
        try items.add(answer)
        call.caller?.itemsArrived()
    }

    override func handle(_ event: ChannelEnd.Event) throws {
        switch event {
        case .refused(let number, let body):
            heardRefusal(of: number, try body.decodeCBOR(WireError.self).asAppKineticsError)
        case .progress(let number, let progress): numbered[number]?.caller?.progressed(progress)
        case .goodbye(let lastAccepted): try heardGoodbye(lastAccepted: lastAccepted)
        default: break
        }
    }

    override func progressed() throws {
        let lastDelivered = end?.lastDelivered ?? 0
        while let call = numbered.nextDelivered(upTo: lastDelivered) {
            call.markDelivered()
            if call.isSend, let oldest = numbered.surplusSend() {
                let message = "Only the latest \(Limits.answerableSends) sends on a channel can be answered."
                abandon(oldest, because: AppKineticsError(.limitExceeded, message))
            }
        }
        if !waiting.isEmpty { admitWaiting() }
        guard numbered.unansweredCount == 0, waiting.isEmpty else { return }
        if !isBusy { deadlineAlarm?.cancel() }
        if hasHeardGoodbye, numbered.isEmpty { close(because: keepsClosing) }
    }

    override func interrupt() {
        if case .awaitingPerson = opening { return }
        // Without keys the channel closes. Its requests have not left this process, so they wait for a new one.
        let unsent = end == nil ? waiting.takeAll() : []
        super.interrupt()
        unsent.forEach(consumer.submit)
    }

    override func closed(because reason: AppKineticsError) {
        if reason.code.needsPerson, purpose == .service || purpose == .foreground, peer == nil, case .asked = opening,
            let unlocker = consumer.unlocker
        {
            let prompt =
                if reason.code == .locked {
                    unlocker.unlock { self.personAnswered($0, lack: "could not be unlocked") }
                } else {
                    unlocker.approve(providerName) { self.personAnswered($0, lack: "was not approved") }
                }
            opening = .awaitingPerson(since: context.scheduler.now, prompt: prompt)
            return
        }
        let wasEstablished = end != nil
        let lastOpening = opening
        let endings = numbered.all.map { (call: $0, error: reason.delivered(delivery(of: $0))) }
        super.closed(because: reason)
        consumer.remove(self)
        deadlineAlarm.take()?.cancel()
        numbered = NumberedCalls()
        opening = .unasked
        if case .awaitingPerson(_, let prompt) = lastOpening { prompt.cancel() }
        for ending in endings { ending.call.end(with: .failure(ending.error)) }
        // None of these has left this process, so they fail only if the reason holds for them too.
        var unsent = waiting.takeAll()
        if reason.needsConsent, case .asked(let route) = lastOpening, let first = unsent.first,
            first.message?.route == route, consumer.awaitConsent(for: first)
        {
            for call in exchange(&unsent, with: []).dropFirst() { consumer.submit(call) }
        }
        for call in unsent {
            let mayRetry =
                if case .asked(let route) = lastOpening, peer == nil, Self.routeRefusals.contains(reason.code) {
                    call.message?.route != route
                } else {
                    reason.code == .providerExited && !wasEstablished && call.noteRetry()
                }
            resubmit(call, if: mayRetry, elseFailWith: reason)
        }
    }

    // MARK: Deadlines

    private func expireCalls() {
        if case .awaitingPerson = opening { return }
        let now = context.scheduler.now
        // Those that wait come first, so that ending one does not let another that has also expired be sent.
        let expired = waiting.all.filter { $0.deadline <= now } + numbered.unanswered { $0.deadline <= now }
        let advice = expired.isEmpty ? "" : adviceOnTimeout
        for call in expired { abandon(call, because: timeoutError(for: call, advice: advice)) }
        deadlineAlarm?.set(noLaterThan: numbered.earliestDeadline)
        for call in waiting.all { deadlineAlarm?.set(noLaterThan: call.deadline) }
    }

    private func timeoutError(for call: PendingCall, advice: String) -> AppKineticsError {
        AppKineticsError(
            .timedOut, "\(providerName) did not answer within \(call.timeout?.inSeconds ?? "the deadline"). \(advice)")
    }

    private var adviceOnTimeout: String {
        if isPeerStopped, let pid = peer?.endpoint.process.pid {
            return "Its process \(pid) is stopped. Continue it with: kill -CONT \(pid)"
        }
        if context.relay == nil, isSuspended { return "The broker is not running. See: appkinetics status" }
        return "Allow more time, or see: appkinetics status"
    }

    /// `lack` ends a sentence about the provider.
    private func personAnswered(_ failure: AppKineticsError?, lack: String) {
        guard case .awaitingPerson(let since, _) = opening else { return }
        opening = .unasked
        if let failure {
            closed(because: AppKineticsError(.notAllowed, "\(providerName) \(lack). \(failure)"))
            return
        }
        for call in waiting.all {
            call.extendDeadline(forWaitSince: since, until: context.scheduler.now)
            deadlineAlarm?.set(noLaterThan: call.deadline)
        }
        requestOpening()
    }
}
