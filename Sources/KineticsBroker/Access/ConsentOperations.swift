import FoundationEssentials
import KineticsModel
import KineticsProtocol

/// What the person is asked before a caller may go on, and what their answer leads to.
struct ConsentOperations {
    let registry: Registry
    let authority: any RoutingAuthority
    let clients: Clients
    let audit: any Auditing

    func add(to operations: Operations) {
        operations.answer(CheckConsent.self, for: .open) { check, connection in
            guard try check.request.caller == connection.openApp(), check.request.route != nil else {
                throw AppKineticsError(.notAllowed, "An app can ask for consent only to a request of its own.")
            }
            return try wanted(check.request).question != nil
        }
        operations.answer(FetchConsent.self, for: .delegate) { fetch, _ in try wanted(fetch.request) }
        operations.performInTurn(SettleConsent.self, for: .delegate) { answer, _ in try await settle(answer) }
        operations.lookUp(ListConsents.self, for: .administrator) { _, _ in
            registry.apps.all.sorted { $0.bundleID < $1.bundleID }.flatMap(consents(of:))
        }
        operations.answerInTurn(RevokeConsent.self, for: .administrator) { request, _ in try await revoke(request) }
    }

    // MARK: Asking

    private func wanted(_ request: ConsentRequest) throws -> WantedConsent {
        try Identifier.checkServiceID(request.service)
        let access = authority.access
        let caller = try access.apps.app(request.caller)
        let provider = try request.address.map { try access.callee(at: $0, for: caller.bundleID) }
        var wanted = WantedConsent(
            caller: caller.bundleID, activation: try caller.requireActivation().id, provider: provider?.bundleID,
            service: request.service)
        if let bytes = request.route {
            guard let refusal = try refusal(of: Route(bytes: bytes), wanted) else { return wanted }
            guard refusal.needsConsent else { throw refusal }
        }
        if let provider { try checkOffers(request.service, provider) }
        if request.route != nil, let silence = caller.consents?.silence(at: Date()) {
            let error = Self.silenced(wanted, for: silence)
            audit.record(.refused, app: caller.bundleID, error.message)
            throw error
        }
        let period = access.rules.periodOfConsent(to: wanted.service, of: wanted.provider, for: wanted.caller)
        let lines = [
            "Let \(wanted.caller) \(wanted.deed)?", caller.isSandboxed ? "It runs in a sandbox." : nil,
            period.map { "A yes lasts for \($0.inSeconds)." } ?? "A yes lasts until you revoke it.",
        ]
        wanted.question = lines.compactMap { $0 }.joined(separator: "\n  ")
        return wanted
    }

    private func refusal(of route: Route, _ wanted: WantedConsent) throws -> AppKineticsError? {
        guard route.service.id == wanted.service else { throw AppKineticsError.violation("a route of another service") }
        if let provider = wanted.provider {
            return authority.access.refusal(of: route, from: wanted.caller, to: provider)
        }
        guard let action = TopicAction(rawValue: route.method) else {
            throw AppKineticsError.violation("a topic with a method")
        }
        return try authority.access.refusal(of: action, on: wanted.service, by: wanted.caller, with: nil)
    }

    /// Nobody is asked about a call that could only fail.
    private func checkOffers(_ service: String, _ provider: AppRecord) throws {
        let offered =
            provider.registration.services + clients.connections(of: provider.bundleID).flatMap(\.presence.services)
        guard !ForegroundService.includes(service), !offered.contains(where: { $0.id == service }) else { return }
        throw try ServiceKey(id: service, version: .initial).notFound(in: provider.bundleID, among: offered)
    }

    private static func silenced(_ wanted: WantedConsent, for silence: Duration) -> AppKineticsError {
        let minutes = (silence.components.seconds + 59) / 60
        return AppKineticsError(
            .notAllowed,
            "\(wanted.caller) needs consent to \(wanted.deed). It has been refused, and may not ask again for \(minutes) min.\nGive it now with: \(wanted.command)"
        )
    }

    // MARK: Changing

    private func settle(_ answer: SettleConsent) async throws {
        let wanted = answer.wanted
        let caller = try registry.apps.app(wanted.caller)
        guard caller.activation?.id == wanted.activation else {
            throw AppKineticsError(
                .notAllowed, "\(wanted.caller) was wiped or activated anew while you were being asked.")
        }
        var consents = caller.consents ?? Consents(activation: wanted.activation)
        if answer.isGiven {
            if let provider = wanted.provider { _ = try registry.apps.app(provider) }
            try consents.give(Consents.Entry(provider: wanted.provider, service: wanted.service, given: Date()))
        } else {
            consents.refuse(at: Date())
        }
        try await registry.changeStanding(of: wanted.caller, usingReserve: !answer.isGiven) { $0.consents = consents }
        audit.record(answer.isGiven ? .consentGiven : .consentRefused, app: wanted.caller, "To \(wanted.deed).")
    }

    private func revoke(_ request: RevokeConsent) async throws -> [GivenConsent] {
        let caller = try registry.apps.app(request.caller)
        guard var kept = caller.consents else { return [] }
        let revoked = consents(of: caller).filter { request.service ?? $0.service == $0.service }
        kept.remove { request.service ?? $0.service == $0.service }
        kept.forgetRefusals()
        try await registry.changeStanding(of: request.caller, usingReserve: true) { $0.consents = kept }
        for consent in revoked {
            let subject = consent.provider.map { "\(consent.service) of \($0)" } ?? "the topic \(consent.service)"
            audit.record(.consentRevoked, app: request.caller, "For \(subject).")
        }
        return revoked
    }

    private func consents(of app: AppRecord) -> [GivenConsent] {
        let rules = authority.access.rules
        return (app.consents?.entries ?? []).map { entry in
            let period = rules.periodOfConsent(to: entry.service, of: entry.provider, for: app.bundleID)
            return GivenConsent(
                caller: app.bundleID, provider: entry.provider, service: entry.service, given: entry.given,
                expires: period.map { entry.given + $0 / .seconds(1) })
        }
    }
}
