import FoundationEssentials
import KineticsProtocol
import KineticsSystem

/// Makes a session able to act as the authentication delegate, and as a helper of Easy Activation. The broker decides
/// whether it ever does.
final class Delegate: Sendable {
    private typealias Wire = DelegateProtocol

    private let session: Session
    private let desk: PromptDesk
    private let holder: GroupKeyHolder
    private let approveActivation: ActivationApprover?

    /// Call it under the loop's lock.
    @discardableResult
    init(session: Session, options: AuthorizationOptions) {
        (self.session, approveActivation) = (session, options.approveActivation)
        desk = PromptDesk(loop: session.loop, ownPrompter: options.prompter)
        holder = GroupKeyHolder(session: session)
        session.provider.delegateHandler = { try await self.handle($0) }
    }

    private func handle(_ request: Request) async throws -> Reply? {
        let channel = request.origin.channel
        guard
            let (purpose, peer) = session.loop.withLock({
                session.provider.channels[channel].flatMap { open in open.peer.map { (open.purpose, $0) } }
            })
        else { return nil }
        switch (Wire.Method(rawValue: request.method), purpose) {
        case (.authenticate, .authentication):
            return try Reply(encoding: await settle(request.params.decode(), from: peer, on: channel))
        case (.nextStep, .authentication):
            return try Reply(
                encoding: await desk.nextStep(
                    for: PromptDesk.Ticket(channel: channel, id: request.params.decode(Wire.Poll.self).ticket)))
        case (.answer, .authentication):
            let answer: Wire.Answer = try request.params.decode()
            await desk.answer(
                answer.text, to: answer.number, from: PromptDesk.Ticket(channel: channel, id: answer.ticket))
        case (.vouch, .activation):
            guard await approveActivation?(request.sender, peer.candidacy?.executable) ?? true else {
                throw AppKineticsError(
                    .activationRefused, "\(session.bundleID) refused to help activate \(request.sender).")
            }
            try await session.request(Vouch(candidate: peer.endpoint))
        default: throw request.methodNotFound
        }
        return nil
    }

    private func settle(_ petition: Wire.Petition, from peer: Peer, on channel: ChannelID) async throws -> Wire.Outcome
    {
        guard Self.intents(allowedFor: peer).contains(petition.intent) else {
            throw AppKineticsError(.notAllowed, "This process may not ask that of the delegate.")
        }
        let (isUser, bundleID) = (peer.role == .agent, peer.endpoint.bundleID)
        let dialogues = Dialogues(
            session: session, desk: desk, holder: holder, requester: isUser ? "the command line" : bundleID)
        func participant() -> PromptDesk.Participant {
            PromptDesk.Participant(
                ticket: PromptDesk.Ticket(channel: channel, id: petition.ticket), bundleID: bundleID,
                reach: petition.reach,
                display: peer.display, isVolunteer: isUser && petition.intent == .unlock)
        }
        func converse(isShared: Bool = false, _ script: @escaping @Sendable () async throws -> Void) async throws {
            _ = try await desk.join(participant(), isShared: isShared) {
                try await script()
                return Wire.Outcome()
            }
        }
        switch petition.intent {
        case .secret: break
        case .unlock:
            if isUser { try await desk.lendAHand(participant()) }
            try await converse(isShared: true) { try await dialogues.unlock(mayCreate: false) }
        case .easyActivation:
            try await converse {
                if let candidacy = peer.candidacy { try await dialogues.approveActivation(of: peer, candidacy) }
            }
        case .reauthenticate:
            try await converse {
                try await dialogues.reauthenticate(because: petition.message, gracePeriod: petition.gracePeriod)
            }
        case .changePassword: try await converse(dialogues.changePassword)
        case .recover: try await converse { try await dialogues.recover(with: petition.recoveryCode ?? "") }
        case .createRecoveryCode:
            return try await desk.join(participant(), isShared: false) {
                try await dialogues.createRecoveryCode(
                    gracePeriod: petition.gracePeriod, asOffer: petition.willConfirm == true)
            }
        case .confirmRecoveryCode:
            try await converse { try await dialogues.confirmRecoveryCode(petition.offer ?? Data()) }
        }
        guard petition.intent == .secret || petition.intent == .easyActivation else { return Wire.Outcome() }
        while true {
            if let key = try await holder.approvedKey(for: bundleID) {
                return Wire.Outcome(secret: Data(try key.unlockSecret(for: bundleID).bytes))
            }
            try await converse(isShared: true) { try await dialogues.unlock(mayCreate: peer.role == .activation) }
        }
    }

    private static func intents(allowedFor peer: Peer) -> [Wire.Intent] {
        switch peer.role {
        case .activation: peer.candidacy == nil ? [.secret] : [.easyActivation]
        case .identity: [.secret]
        case .channel: [.unlock, .reauthenticate, .changePassword]
        case .agent: [.unlock, .changePassword, .createRecoveryCode, .confirmRecoveryCode, .recover]
        case .anonymous: []
        }
    }
}
