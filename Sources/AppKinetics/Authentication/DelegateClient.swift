import KineticsCatalog
import KineticsChannel
import KineticsCrypto
import KineticsProtocol
import KineticsSystem

/// Asks the authentication delegate for something, and puts its questions to the person meanwhile.
struct DelegateClient {
    private typealias Wire = DelegateProtocol

    /// The delegate ends each prompt itself. This is for one that answers pings and still never settles a petition.
    private static let patience: Duration = Limits.person * 5

    let bundleID: String
    let calls: Calls
    let broker: BrokerClient
    let prompter: WaitingPrompter

    func unlockSecret(by intent: DelegateProtocol.Intent) async throws -> Secret {
        guard let secret = try await submit(Wire.Petition(intent: intent)).secret else {
            throw AppKineticsError.violation("no unlock secret")
        }
        return Secret(secret)
    }

    func unlock() async throws { try await submit(Wire.Petition(intent: .unlock)) }

    func approveDropIn(at address: String) async throws {
        try await submit(Wire.Petition(intent: .approveDropIn, address: address))
    }

    /// Returns once this app has the person's consent to a request. Nil for `address` stands for a topic.
    func obtainConsent(to route: Route, at address: String?) async throws {
        let request = ConsentRequest(caller: bundleID, address: address, route: route)
        guard broker.features?.contains(.consent) == true else {
            throw AccessRules.error(numbered: AppKineticsError.Code.notAllowed.rawValue, for: route, from: bundleID)
        }
        guard try await broker.request(CheckConsent(request)) else { return }
        prompter.onConsentWait(true)
        defer { prompter.onConsentWait(false) }
        do {
            try await submit(Wire.Petition(intent: .consent, consent: request))
        } catch let error as AppKineticsError where error.code != .notAllowed && error.code != .cancelled {
            throw AppKineticsError(.notAllowed, "\(bundleID) has no consent to use \(route.service.id). \(error)")
        }
    }

    /// Has the helper that the session named at its start send it on to the delegate.
    func askHelper() async throws {
        let helper = Consumer.Target(purpose: .activation, address: nil)
        defer { close(helper) }
        do {
            try await withThrowingTaskGroup(of: Void.self) { group in
                group.addTask { _ = try await call(.vouch, Nothing(), to: helper) }
                group.addTask {
                    let silent = SilentProcess(try await liveness(of: helper).waitForSilence(), role: "helper")
                    throw AppKineticsError(.helperUnavailable, silent.message)
                }
                defer { group.cancelAll() }
                try await group.next()
            }
        } catch let error as AppKineticsError where error.code == .providerExited {
            throw AppKineticsError(
                .helperUnavailable, "The helper exited before it answered. Try again, or name another.")
        }
    }

    @discardableResult
    func submit(_ request: DelegateProtocol.Petition) async throws -> DelegateProtocol.Outcome {
        let delegate = Self.newPetitionTarget()
        var petition = request
        petition.reach = prompter.reach
        petition.hasOwnPrompter = prompter.isOwn
        defer { close(delegate) }
        do {
            return try await withThrowingTaskGroup(of: Wire.Outcome?.self) { [petition] group in
                group.addTask {
                    try await call(.authenticate, petition, to: delegate, needing: petition.intent.feature)
                        .decode(Wire.Outcome.self)
                }
                group.addTask {
                    try await followSteps(of: petition, from: delegate)
                    return nil
                }
                group.addTask {
                    let silent = Self.silentDelegate(try await liveness(of: delegate).waitForSilence())
                    throw AppKineticsError(.delegateUnavailable, silent.message)
                }
                defer { group.cancelAll() }
                for try await case let outcome? in group { return outcome }
                throw CancellationError()
            }
        } catch let error as AppKineticsError {
            throw Self.explained(error, of: petition.intent)
        }
    }

    /// Pings the delegate, and asks nothing of it. Nil where it answers, or where there is none.
    func findSilentDelegate() async throws -> SilentProcess? {
        let delegate = Self.newPetitionTarget()
        defer { close(delegate) }
        var liveness = liveness(of: delegate)
        liveness.patience = Limits.delegateSilence
        return try await liveness.probe().map(Self.silentDelegate)
    }

    private static func silentDelegate(_ peer: Endpoint) -> SilentProcess {
        SilentProcess(peer, role: "authentication delegate")
    }

    private static func explained(_ error: AppKineticsError, of intent: Wire.Intent) -> AppKineticsError {
        var error = error
        if error.code == .providerExited {
            error = AppKineticsError(
                .delegateUnavailable, "The authentication delegate exited before it answered. Try again.")
        }
        if error.code == .unsupportedVersion, error.message.hasPrefix(Product.agentID) {
            error = AppKineticsError(
                error.code,
                "The running agent is from before the upgrade. Replace it with: appkinetics app stop \(Product.agentID)"
            )
        }
        // These can also come after the keyring was stored.
        guard intent == .changePassword || intent == .recover,
            [.delegateUnavailable, .brokerUnavailable, .ioError, .limitExceeded].contains(error.code)
        else { return error }
        return AppKineticsError(error.code, error.message + "\nIf a new password was given, it may be in force.")
    }

    // MARK: Steps

    /// It throws only where this process cannot ask as it said it could.
    private func followSteps(of petition: Wire.Petition, from delegate: Consumer.Target) async throws {
        var step = Wire.Step()
        while let next = try await carryOut(step, of: petition, from: delegate) { step = next }
    }

    /// Returns the step that replaces this one. Nil where the poll fails, since the petition then fails too, and with
    /// the better error.
    private func carryOut(_ step: Wire.Step, of petition: Wire.Petition, from delegate: Consumer.Target) async throws
        -> Wire.Step?
    {
        enum Ending {
            case polled(Wire.Step?)
            case answered
        }
        let ticket = petition.ticket
        let waiting = petition.intent == .consent ? "Waiting for your consent." : "Waiting for the password."
        if step.isUnattended { prompter.onWaiting("\(waiting) In a terminal, run: appkinetics unlock") }
        if let prompt = step.waitsFor {
            prompter.onWaiting("\(waiting) \(prompt.summary) See it with: appkinetics status")
        }
        return try await withThrowingTaskGroup(of: Ending.self) { group in
            group.addTask {
                .polled(try? await call(.nextStep, Wire.Poll(ticket: ticket), to: delegate).decode(Wire.Step.self))
            }
            if let prompt = step.prompt {
                group.addTask {
                    let answer = Wire.Answer(ticket: ticket, number: step.number, text: try await prompter.ask(prompt))
                    _ = try? await call(.answer, answer, to: delegate)
                    return .answered
                }
            }
            defer { group.cancelAll() }
            for try await case .polled(let next) in group { return next }
            return nil
        }
    }

    // MARK: The channel

    private static func newPetitionTarget() -> Consumer.Target {
        Consumer.Target(purpose: .authentication, address: nil, petition: RandomID())
    }

    private func liveness(of target: Consumer.Target) -> Liveness {
        Liveness(
            loop: broker.loop,
            ping: { _ = try? await call(.ping, Nothing(), to: target) },
            reachablePeer: {
                // The silence may be the broker's.
                guard (try? await broker.announce { _ in }) != nil else { return nil }
                return calls.consumer.withLock { $0.peer(of: target)?.endpoint }
            })
    }

    private func call(
        _ method: Wire.Method, _ params: some Encodable, to target: Consumer.Target, needing feature: Feature? = nil
    ) async throws -> Value {
        let route = try calls.route(service: Wire.service, version: Wire.version, method: method.rawValue)
        let body = MessageBody(params: try Value(encoding: params))
        return try await calls.call(target, route, body, timeout: Self.patience, needing: feature).params
    }

    private func close(_ target: Consumer.Target) { calls.consumer.withLock { $0.close(target) } }
}

extension DelegateClient: Unlocker {
    func unlock(then done: @escaping (AppKineticsError?) -> Void) -> any Cancellable {
        run({ try await unlock() }, then: done)
    }

    func approve(_ address: String, then done: @escaping (AppKineticsError?) -> Void) -> any Cancellable {
        run({ try await approveDropIn(at: address) }, then: done)
    }

    func askForConsent(to route: Route, at address: String?, then done: @escaping (AppKineticsError?) -> Void)
        -> any Cancellable
    {
        run({ try await obtainConsent(to: route, at: address) }, then: done)
    }

    private func run(
        _ petition: @escaping @Sendable () async throws -> Void, then done: @escaping (AppKineticsError?) -> Void
    )
        -> any Cancellable
    {
        let boundDone = LoopBound(done, on: broker.loop)
        let task = Task(executorPreference: broker.loop) {
            do {
                try await petition()
                boundDone.withLock { done in done(nil) }
            } catch {
                boundDone.withLock { done in done(AppKineticsError(wrapping: error)) }
            }
        }
        return LoopTask(task, on: broker.loop)
    }
}
