import FoundationEssentials
import KineticsModel
import KineticsProtocol

extension Verb {
    static let consentList: Verb = Verb(
        name: "consent list", summary: "List what you have allowed apps to call.", example: "appkinetics consent list"
    ) { invocation in
        let consents = try await invocation.ask(ListConsents())
        let rows = consents.map {
            [$0.caller, $0.service, $0.provider ?? "(a topic)", $0.given.cell, $0.expires?.cell ?? "-"]
        }
        return Output(
            json: .array(consents.map(\.json)),
            text: Table.render(
                header: ["CALLER", "SERVICE", "PROVIDER", "GIVEN", "EXPIRES"], rows, empty: "There are none."))
    }

    static let consentGrant: Verb = Verb(
        name: "consent grant", summary: "Allow an app a service or topic before it asks, or after you have refused.",
        operands: [Operand("BUNDLE"), Operand("SERVICE")],
        options: [
            Option("--to", value: "BUNDLE", help: "The provider. The default is the only one, or the default one."),
            Option("--topic", help: "SERVICE is a topic, which the app may then publish on and subscribe to."),
        ],
        details: "It asks for the password, as the app's own request would.",
        example: "appkinetics consent grant com.example.agent com.example.secrets"
    ) { invocation in
        let caller = invocation.arguments[0]
        let service = invocation.arguments[1]
        try Identifier.checkServiceID(service)
        let provider = try await provider(of: service, for: invocation)
        try await invocation.person.giveConsent(ConsentRequest(caller: caller, address: provider, service: service))
        return Output(
            json: ["caller": .string(caller), "provider": .optional(provider), "service": .string(service)],
            text: "\(caller) may use \(service)\(provider.map { " of \($0)" } ?? "").")
    }

    static let consentRevoke: Verb = Verb(
        name: "consent revoke", summary: "Take back what you have allowed an app, with effect at once.",
        operands: [Operand("BUNDLE"), .optional("SERVICE")],
        details: "Without SERVICE it takes back all. The app may then ask again, even if you have just refused it.",
        isDestructive: true, example: "appkinetics consent revoke com.example.agent"
    ) { invocation in
        let caller = invocation.arguments[0]
        let service = invocation.arguments.optional(1)
        try service.map(Identifier.checkServiceID)
        let revoked = try await invocation.ask(RevokeConsent(caller: caller, service: service))
        let none = "\(caller) had no consent\(service.map { " to \($0)" } ?? ""), and may now ask for it."
        return Output(
            json: .array(revoked.map(\.json)),
            text: revoked.isEmpty ? none : "Revoked the consent of \(caller) to \(revoked.map(\.service).cell).")
    }

    /// Nil for a topic.
    private static func provider(of service: String, for invocation: Invocation) async throws -> String? {
        let named = invocation.arguments.value("--to")
        if invocation.arguments.has("--topic") {
            guard named == nil else { throw UsageError("A topic has no provider. Leave out --to.") }
            return nil
        }
        if let named { return named }
        let offers = try await invocation.ask(Discover(service: service)).apps
        guard let first = offers.first else {
            throw AppKineticsError(
                .serviceNotFound,
                "No app provides \(service). Name one with --to, or for a topic add --topic.\nSee what each provides with: appkinetics app list"
            )
        }
        guard first.isDefault || offers.count == 1 else {
            throw UsageError("Several apps provide \(service): \(offers.map(\.address).cell). Name one with --to.")
        }
        return first.address
    }
}

extension GivenConsent {
    fileprivate var json: Value {
        [
            "caller": .string(caller), "provider": .optional(provider), "service": .string(service),
            "given": .string(ISO8601.string(from: given)), "expires": .optional(expires.map(ISO8601.string)),
        ]
    }
}
