import KineticsCrypto
import KineticsProtocol
import KineticsSystem

/// Asks the authentication delegate for something, and puts its questions to the person meanwhile.
struct DelegateClient {
    private typealias Wire = DelegateProtocol

    /// The delegate ends each prompt itself. This is for one that has hung.
    private static let patience: Duration = Limits.person * 5

    let session: Session
    private let delegate: Consumer.Target = Consumer.Target(
        purpose: .authentication, address: nil, petition: RandomID())

    init(session: Session) { self.session = session }

    func unlockSecret(by intent: DelegateProtocol.Intent) async throws -> Secret {
        guard let secret = try await submit(Wire.Petition(intent: intent)).secret else {
            throw AppKineticsError.violation("no unlock secret")
        }
        return Secret(secret)
    }

    func unlock() async throws { try await submit(Wire.Petition(intent: .unlock)) }

    /// Has the helper that the session named at its start send it on to the delegate.
    func askHelper() async throws {
        let helper = Consumer.Target(purpose: .activation, address: nil)
        defer { session.loop.withLock { session.consumer.close(helper) } }
        do {
            _ = try await call(.vouch, Nothing(), to: helper)
        } catch let error as AppKineticsError where error.code == .providerExited {
            throw AppKineticsError(
                .helperUnavailable, "The helper exited before it answered. Try again, or name another.")
        }
    }

    @discardableResult
    func submit(_ request: DelegateProtocol.Petition) async throws -> DelegateProtocol.Outcome {
        let prompter = session.loop.withLock { session.prompter }
        var completed = request
        completed.reach = prompter.reach
        let petition = completed
        defer { session.loop.withLock { session.consumer.close(delegate) } }
        do {
            return try await withThrowingTaskGroup(of: Wire.Outcome?.self) { group in
                group.addTask { try await call(.authenticate, petition).decode(Wire.Outcome.self) }
                group.addTask {
                    try await attend(petition.ticket, with: prompter)
                    return nil
                }
                defer { group.cancelAll() }
                for try await case let outcome? in group { return outcome }
                throw CancellationError()
            }
        } catch let error as AppKineticsError {
            throw Self.explained(error, of: petition.intent)
        }
    }

    private static func explained(_ error: AppKineticsError, of intent: Wire.Intent) -> AppKineticsError {
        let error =
            error.code == .providerExited
            ? AppKineticsError(
                .delegateUnavailable, "The authentication delegate exited before it answered. Try again.") : error
        // These can also come after the keyring was stored.
        guard intent == .changePassword || intent == .recover,
            [.delegateUnavailable, .brokerUnavailable, .ioError, .limitExceeded].contains(error.code)
        else { return error }
        return AppKineticsError(error.code, error.message + "\nIf a new password was given, it may be in force.")
    }

    /// Follows the delegate's steps. It throws only where this process cannot ask as it said it could.
    private func attend(_ ticket: RandomID, with prompter: WaitingPrompter) async throws {
        var step = Wire.Step()
        while true {
            if step.isUnattended { prompter.onUnattended?() }
            let current = step
            let next: Wire.Step? = try await withThrowingTaskGroup(of: Wire.Step??.self) { group in
                // If this fails so does the petition, and with the better error.
                group.addTask { .some(try? await call(.nextStep, Wire.Poll(ticket: ticket)).decode(Wire.Step.self)) }
                if let prompt = current.prompt {
                    group.addTask {
                        let text = try await prompter.ask(prompt)
                        _ = try? await call(.answer, Wire.Answer(ticket: ticket, number: current.number, text: text))
                        return .none
                    }
                }
                defer { group.cancelAll() }
                for try await case let polled? in group { return polled }
                return nil
            }
            guard let next else { return }
            step = next
        }
    }

    private func call(_ method: Wire.Method, _ params: some Encodable, to target: Consumer.Target? = nil)
        async throws -> Value
    {
        let route = try session.route(service: Wire.service, version: Wire.version, method: method.rawValue)
        return try await session.call(
            target ?? delegate, route, MessageBody(params: Value(encoding: params)), timeout: Self.patience
        ).params
    }
}
