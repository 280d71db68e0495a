import FoundationEssentials

/// What an app wants the person's consent to.
package struct ConsentRequest: Codable, Sendable {
    package var caller: String
    /// The provider's. Nil for a topic, whose consent covers every publisher and subscriber.
    package var address: String?
    package var service: String
    /// That of the refused request. Nil where the user gives consent unasked, which no app can do.
    package var route: Data?

    package init(caller: String, address: String?, service: String, route: Data? = nil) {
        self.caller = caller
        self.address = address
        self.service = service
        self.route = route
    }

    package init(caller: String, address: String?, route: Route) {
        self.init(caller: caller, address: address, service: route.service.id, route: Data(route.bytes))
    }
}

/// From the calling app: whether the person has to be asked. It fails where asking would not help.
package struct CheckConsent: ControlRequest {
    package typealias Answer = Bool
    package static let name: String = "checkConsent"

    package var request: ConsentRequest

    package init(_ request: ConsentRequest) {
        self.request = request
    }
}

/// For the delegate: what to ask the person.
package struct FetchConsent: ControlRequest {
    package typealias Answer = WantedConsent
    package static let name: String = "consent"

    package var request: ConsentRequest

    package init(_ request: ConsentRequest) {
        self.request = request
    }
}

package struct WantedConsent: Codable, Sendable {
    package var caller: String
    /// Names the caller's activation, with which a consent ends.
    package var activation: String
    /// Nil for a topic.
    package var provider: String?
    package var service: String
    /// Nil where there is nothing to ask.
    package var question: String?

    package init(caller: String, activation: String, provider: String?, service: String) {
        self.caller = caller
        self.activation = activation
        self.provider = provider
        self.service = service
    }

    /// What the caller would do, as the end of a sentence.
    package var deed: String { provider.map { "call the service \(service) of \($0)" } ?? "use the topic \(service)" }

    /// The command by which the user gives it unasked.
    package var command: String {
        "appkinetics consent grant \(caller) \(service) \(provider.map { "--to \($0)" } ?? "--topic")"
    }
}

/// From the delegate: what the person has answered.
package struct SettleConsent: ControlRequest {
    package static let name: String = "settleConsent"

    package var wanted: WantedConsent
    package var isGiven: Bool

    package init(_ wanted: WantedConsent, isGiven: Bool) {
        self.wanted = wanted
        self.isGiven = isGiven
    }
}

package struct ListConsents: ControlRequest {
    package typealias Answer = [GivenConsent]
    package static let name: String = "consents"

    package init() {}
}

/// Answers with what it has taken back.
package struct RevokeConsent: ControlRequest {
    package typealias Answer = [GivenConsent]
    package static let name: String = "revokeConsent"

    package var caller: String
    /// Nil for all.
    package var service: String?

    package init(caller: String, service: String?) {
        self.caller = caller
        self.service = service
    }
}

package struct GivenConsent: Codable, Sendable {
    package var caller: String
    /// Nil for a topic.
    package var provider: String?
    package var service: String
    package var given: Date
    /// When the first rule asks again, if any does.
    package var expires: Date?

    package init(caller: String, provider: String?, service: String, given: Date, expires: Date?) {
        self.caller = caller
        self.provider = provider
        self.service = service
        self.given = given
        self.expires = expires
    }
}
