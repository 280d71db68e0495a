import FoundationEssentials
import KineticsChannel
import KineticsProtocol
import KineticsSystem

/// Makes a session able to act as the authentication delegate, and as a helper of Easy Activation. The broker decides
/// whether it ever does.
final class Delegate: Sendable {
    private typealias Wire = DelegateProtocol

    private let bundleID: String
    private let home: Home
    private let broker: BrokerClient
    private let provider: LoopBound<Provider>
    private let desk: PromptDesk
    private let holder: GroupKeyHolder
    /// Dialogues may overlap, and the broker follows one attempt at a time.
    private let attempts: Turnstile = Turnstile()
    /// Until when each sandboxed app may raise no question of its own. The broker keeps the same for consents.
    private let silences: Guarded<[String: Instant]> = Guarded([:])
    private let approver: ActivationApprover?

    init(
        bundleID: String, home: Home, broker: BrokerClient, provider: LoopBound<Provider>, options: AuthorizationOptions
    ) {
        self.bundleID = bundleID
        self.home = home
        self.broker = broker
        self.provider = provider
        approver = options.approveActivation
        desk = PromptDesk(loop: broker.loop, ownPrompter: options.prompter) { prompts in
            broker.connection.withLock { connection in
                var presence = connection.presence
                presence.prompts = prompts.isEmpty ? nil : prompts
                connection.announce(presence)
            }
        }
        holder = GroupKeyHolder(broker: broker)
    }

    func handle(_ request: Request) async throws -> Reply? {
        let channel = request.origin.channel
        let origin = provider.withLock { $0.channels[channel].map { (purpose: $0.purpose, peer: $0.peer) } }
        guard let purpose = origin?.purpose, let peer = origin?.peer else { return nil }
        switch (Wire.Method(rawValue: request.method), purpose) {
        case (.authenticate, .authentication):
            return try Reply(encoding: await settle(request.params.decode(), from: peer, on: channel))
        case (.nextStep, .authentication):
            let poll: Wire.Poll = try request.params.decode()
            return try Reply(encoding: await desk.nextStep(for: Waiter.Ticket(channel: channel, id: poll.ticket)))
        case (.answer, .authentication):
            let answer: Wire.Answer = try request.params.decode()
            await desk.answer(answer.text, to: answer.number, from: Waiter.Ticket(channel: channel, id: answer.ticket))
        case (.vouch, .activation): try await vouch(for: peer)
        case (.ping, _): break
        default: throw request.methodNotFound
        }
        return nil
    }

    private func vouch(for peer: Peer) async throws {
        let candidate = peer.endpoint.bundleID
        if let approver {
            // An approver that blocks its thread must not keep the loop from answering pings.
            let isApproved = await withTaskExecutorPreference(globalConcurrentExecutor) {
                await approver(candidate, peer.candidacy?.executable)
            }
            guard isApproved else {
                throw AppKineticsError(.activationRefused, "\(bundleID) refused to help activate \(candidate).")
            }
        }
        try await broker.request(Vouch(candidate: peer.endpoint))
    }

    private func settle(_ petition: Wire.Petition, from peer: Peer, on channel: ChannelID) async throws -> Wire.Outcome
    {
        guard Self.intents(allowedFor: peer).contains(petition.intent) else {
            throw AppKineticsError(.notAllowed, "This process may not ask that of the delegate.")
        }
        let waiter = Waiter(petition, from: peer, on: channel)
        switch petition.intent {
        case .secret: return try await unlockSecret(for: waiter, mayCreateKeyring: peer.role == .activation)
        case .easyActivation:
            try await approveActivation(of: peer, waiter: waiter)
            return try await unlockSecret(for: waiter, mayCreateKeyring: true)
        case .unlock:
            // What comes of another's dialogue is not the volunteer's to see.
            if waiter.isVolunteer { _ = try await desk.join(waiter, for: .assist, script: nil) }
            try await converse(with: waiter, for: .unlock) { try await $0.unlock(mayCreate: false) }
        case .reauthenticate:
            try await converseUnlessSilenced(with: waiter) {
                try await $0.reauthenticate(because: petition.message, gracePeriod: petition.gracePeriod)
            }
        case .changePassword: try await converse(with: waiter) { try await $0.changePassword() }
        case .recover: try await converse(with: waiter) { try await $0.recover(with: petition.recoveryCode ?? "") }
        case .createRecoveryCode:
            return try await desk.join(waiter, for: .own) { conversation in
                try await self.dialogues(for: waiter, in: conversation).createRecoveryCode(
                    gracePeriod: petition.gracePeriod, asOffer: petition.willConfirm == true)
            }
        case .approve: try await converse(with: waiter) { try await $0.approve(petition.message ?? "") }
        case .approveDropIn:
            let bundleID = try await broker.request(FetchApproval(address: petition.address ?? "")).bundleID
            try await converseUnlessSilenced(with: waiter, for: .approval(bundleID)) {
                try await $0.approveDropIn(bundleID, for: waiter.bundleID)
            }
        case .consent: try await obtainConsent(petition.consent, for: waiter)
        case .confirmRecoveryCode:
            try await converse(with: waiter) { try await $0.confirmRecoveryCode(petition.offer ?? Data()) }
        }
        return Wire.Outcome()
    }

    private func approveActivation(of peer: Peer, waiter: Waiter) async throws {
        guard let candidacy = peer.candidacy else { return }
        do {
            try await converseUnlessSilenced(with: waiter) { try await $0.approveActivation(of: peer, candidacy) }
        } catch let error as AppKineticsError where error.code == .promptCancelled {
            throw AppKineticsError(
                .activationRefused, "The activation of \(waiter.bundleID) was refused at the prompt.")
        }
    }

    private func obtainConsent(_ request: ConsentRequest?, for waiter: Waiter) async throws {
        guard let request, waiter.isPerson || (request.caller == waiter.bundleID && request.route != nil) else {
            throw AppKineticsError(.notAllowed, "An app can ask for consent only to a request of its own.")
        }
        let wanted = try await broker.request(FetchConsent(request))
        guard wanted.question != nil else { return }
        try await converse(with: waiter, for: .approval("\(wanted.caller) \(wanted.deed)")) {
            try await ConsentDialogue(request: request, dialogues: $0).run()
        }
    }

    /// It loops because the home may be locked again before the key is used.
    private func unlockSecret(for waiter: Waiter, mayCreateKeyring: Bool) async throws -> Wire.Outcome {
        while true {
            if let key = try await holder.approvedKey(for: waiter.bundleID) {
                return Wire.Outcome(secret: Data(try key.unlockSecret(for: waiter.bundleID).bytes))
            }
            try await converse(with: waiter, for: .unlock) { try await $0.unlock(mayCreate: mayCreateKeyring) }
        }
    }

    private func converse(
        with waiter: Waiter, for purpose: PromptQueue.Purpose = .own,
        _ script: @escaping @Sendable (Dialogues) async throws -> Void
    ) async throws {
        _ = try await desk.join(waiter, for: purpose) { conversation in
            try await script(self.dialogues(for: waiter, in: conversation))
            return Wire.Outcome()
        }
    }

    /// A sandboxed app must not be able to nag with a question that the person has turned down.
    private func converseUnlessSilenced(
        with waiter: Waiter, for purpose: PromptQueue.Purpose = .own,
        _ script: @escaping @Sendable (Dialogues) async throws -> Void
    ) async throws {
        let bundleID = waiter.bundleID
        if waiter.isSandboxed, let end = silences.value[bundleID], Instant.now < end {
            throw AppKineticsError(
                .notAllowed,
                "A question of the sandboxed app \(bundleID) has been turned down, so it may ask none for \(Limits.firstSilence.inSeconds)."
            )
        }
        do {
            try await converse(with: waiter, for: purpose, script)
        } catch {
            if waiter.isSandboxed, AppKineticsError(wrapping: error).isRefusalToAnswer {
                silences.withLock { $0[bundleID] = .now + Limits.firstSilence }
            }
            throw error
        }
    }

    private func dialogues(for waiter: Waiter, in conversation: PromptDesk.Conversation) -> Dialogues {
        Dialogues(
            broker: broker, home: home, conversation: conversation, holder: holder, attempts: attempts,
            requester: waiter.isPerson ? "the command line" : waiter.bundleID)
    }

    private static func intents(allowedFor peer: Peer) -> [Wire.Intent] {
        switch peer.role {
        case .activation: peer.candidacy == nil ? [.secret] : [.easyActivation]
        case .identity: [.secret]
        case .channel:
            [.unlock, .reauthenticate, .approveDropIn, .consent] + (peer.isSandboxed == true ? [] : [.changePassword])
        case .agent:
            [
                .unlock, .changePassword, .createRecoveryCode, .confirmRecoveryCode, .recover, .approve, .approveDropIn,
                .consent,
            ]
        case .anonymous: []
        }
    }
}
