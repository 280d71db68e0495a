import KineticsCrypto
import KineticsSystem
import KineticsWire

/// Asks the authentication delegate for something, and puts its questions to the person meanwhile.
struct DelegateClient {
    private typealias Wire = DelegateProtocol

    /// The delegate ends each prompt itself. This is for one that has hung.
    private static let patience: Duration = Limits.person * 5

    let session: Session

    func unlockSecret() async throws -> Secret {
        guard let secret = try await petition(for: .secret).secret else {
            throw AppKineticsError.violation("no unlock secret")
        }
        return Secret(secret)
    }

    func unlock() async throws { _ = try await petition(for: .unlock) }

    private func petition(for intent: Wire.Intent) async throws -> Wire.Outcome {
        let prompter = session.loop.withLock { session.prompter }
        let petition = Wire.Petition(ticket: RandomID(), intent: intent, reach: prompter.reach)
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
        } catch let error as AppKineticsError where error.code == .providerExited {
            throw AppKineticsError(
                .delegateUnavailable, "The authentication delegate exited before it answered. Try again.")
        }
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

    private func call(_ method: Wire.Method, _ params: some Encodable) async throws -> Value {
        let route = try session.route(service: Wire.service, version: Wire.version, method: method.rawValue)
        return try await session.call(
            .delegate, route, MessageBody(params: Value(encoding: params)), timeout: Self.patience
        ).params
    }
}
