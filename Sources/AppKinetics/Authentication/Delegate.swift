import FoundationEssentials
import KineticsContainer
import KineticsCrypto
import KineticsSystem
import KineticsWire

/// Acts as the authentication delegate: opens the keyring, holds the group key, and hands each app its own secret.
final class Delegate: Sendable {
    private typealias Wire = DelegateProtocol

    private static let triesAtOneSitting: Int = 3

    private let session: Session
    private let desk: PromptDesk
    private let groupKey: Guarded<(key: GroupKey, secrecy: Secrecy)?> = Guarded(nil)

    /// Call it under the loop's lock.
    @discardableResult
    init(session: Session) {
        self.session = session
        desk = PromptDesk(loop: session.loop)
        session.provider.delegateHandler = { try await self.handle($0) }
        session.observers.append { if session.endReason != nil { self.groupKey.withLock { $0 = nil } } }
    }

    private func handle(_ request: Request) async throws -> Reply? {
        func ticket(_ id: RandomID) -> PromptDesk.Ticket { PromptDesk.Ticket(channel: request.origin.channel, id: id) }
        switch Wire.Method(rawValue: request.method) {
        case .authenticate:
            let petition: Wire.Petition = try request.params.decode()
            return try Reply(encoding: await settle(petition, ticket: ticket(petition.ticket), from: request.sender))
        case .nextStep:
            return try Reply(encoding: await desk.nextStep(for: ticket(request.params.decode(Wire.Poll.self).ticket)))
        case .answer:
            let answer: Wire.Answer = try request.params.decode()
            await desk.answer(answer.text, to: answer.number, from: ticket(answer.ticket))
            return nil
        case nil: throw request.methodNotFound
        }
    }

    private func settle(_ petition: Wire.Petition, ticket: PromptDesk.Ticket, from sender: String) async throws
        -> Wire.Outcome
    {
        while true {
            if let key = groupKey.value?.key {
                return Wire.Outcome(
                    secret: petition.intent == .secret ? Data(try key.unlockSecret(for: sender).bytes) : nil)
            }
            _ = try await desk.join(ticket, reach: petition.reach, isShared: true) {
                try await self.unlock(for: sender)
                return Wire.Outcome()
            }
        }
    }

    private func unlock(for requester: String) async throws {
        guard groupKey.value == nil else { return }
        let offer = try await session.request(FetchKeyring())
        let keyring = try offer.keyring.map { try Keyring(stored: Array($0), source: "The keyring") }
        let key =
            if let keyring { try await open(keyring, for: requester) } else {
                try await makeKeyring(offer, for: requester)
            }
        // The broker hears first, so that an app which gets its secret also finds the home unlocked.
        try await session.announce { presence in
            groupKey.withLock { $0 = (key, Secrecy()) }
            presence.holdsGroupKey = true
        }
    }

    private func open(_ keyring: Keyring, for requester: String) async throws -> GroupKey {
        if let key = keyring.unprotectedKey { return key }
        var prompt = Prompt(kind: .password, message: "AppKinetics password for \(requester):")
        for tries in 1... {
            let response = try await desk.ask(prompt)
            if let key = try await Workers.run({ _ in try keyring.password?.open(with: response.text) }) { return key }
            guard response.canRetry, tries < Self.triesAtOneSitting else { break }
            prompt.problem = "That password is wrong."
        }
        throw AppKineticsError(.wrongPassword, "The password is wrong. Try again.")
    }

    private func makeKeyring(_ offer: KeyringOffer, for requester: String) async throws -> GroupKey {
        let password = offer.requiresPassword ? try await newPassword(for: requester) : nil
        let key = GroupKey()
        let keyring = try await Workers.run { _ in try Keyring().protecting(key, password: password).stored() }
        try await session.request(StoreKeyring(keyring: Data(keyring)))
        return key
    }

    private func newPassword(for requester: String) async throws -> String {
        var prompt = Prompt(
            kind: .newPassword, message: "Choose the AppKinetics password for \(requester) and all your other apps:")
        let problem = "The password must not be empty."
        for tries in 1... {
            let response = try await desk.ask(prompt)
            if !response.text.isEmpty { return response.text }
            guard response.canRetry, tries < Self.triesAtOneSitting else { break }
            prompt.problem = problem
        }
        throw AppKineticsError(.invalidArgument, problem)
    }
}
