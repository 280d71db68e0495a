import FoundationEssentials
import KineticsCatalog
import KineticsModel
import KineticsProtocol

/// Who may call what, as a pure function of the apps and the rules at one moment.
struct AccessDecision {
    let apps: AppTable
    let rules: AccessRules
    /// Nil lets no consent lapse.
    var now: Date?

    /// False where no request of the app's could be refused.
    func restricts(_ consumer: String) -> Bool { !rules.isEmpty || apps.sandboxed.contains(consumer) }

    /// What becomes of each request from one app to another.
    func restrictions(on consumer: String, calling provider: String) -> [Restriction] {
        var caller = caller(consumer, withConsentsFor: provider)
        if consumer == provider { caller.declared = nil }
        return rules.restrictions(on: caller, calling: provider)
    }

    /// The app at an address, if `caller` may reach it at all. It may still await the person's approval.
    func callee(at address: String, for caller: String) throws -> AppRecord {
        let callerUser = try apps.app(caller).activation?.user
        let app = try apps.app(at: address)
        guard app.user != nil || app.awaitsApproval else {
            throw AppKineticsError(.applicationNotFound, app.notActivated.message)
        }
        if let exclusion = app.exclusion {
            let code: AppKineticsError.Code = exclusion.code == .notEntitled ? .applicationNotFound : .notAllowed
            throw AppKineticsError(code, exclusion.message)
        }
        guard app.awaitsApproval || app.user == callerUser else {
            throw AppKineticsError(
                .enterpriseUserNotMatch,
                "\(caller) and \(app.bundleID) were activated for different users. Activate both for the same one.")
        }
        return app
    }

    /// Why policy refuses this request between two apps that may reach each other, if it does.
    func refusal(of route: Route, from consumer: String, to provider: String) -> AppKineticsError? {
        let mark = restrictions(on: consumer, calling: provider).mark(for: route)
        return mark == 0 ? nil : AccessRules.error(numbered: Int(mark), for: route, from: consumer)
    }

    /// Why policy keeps an app from publishing to `other`, or subscribing to it. Nil for `other` stands for all apps.
    func refusal(of action: TopicAction, on topic: String, by app: String, with other: String?) throws
        -> AppKineticsError?
    {
        var caller = caller(app, withConsentsFor: nil)
        if action == .subscribe, apps[app]?.registration.topics?.contains(topic) == true {
            caller.declared?.append(Restriction(service: topic, mark: Restriction.passes))
        }
        let mark = rules.restrictions(on: caller, calling: other).mark(for: try action.route(for: topic))
        return mark == 0 ? nil : AccessRules.error(numbered: mark, for: action, on: topic, by: app)
    }

    /// An event passes only if the one may publish it and the other may subscribe to it.
    func refusal(ofEventsOn topic: String, from publisher: String, to subscriber: String) throws -> AppKineticsError? {
        guard restricts(publisher) || restricts(subscriber) else { return nil }
        return try refusal(of: .publish, on: topic, by: publisher, with: subscriber)
            ?? refusal(of: .subscribe, on: topic, by: subscriber, with: publisher)
    }

    func admitsEvents(on topic: String, from publisher: String, to subscriber: String) -> Bool {
        do {
            guard apps[subscriber]?.awaitsApproval == false else { return false }
            _ = try callee(at: subscriber, for: publisher)
            return try refusal(ofEventsOn: topic, from: publisher, to: subscriber) == nil
        } catch {
            return false
        }
    }

    /// Why policy refuses this request on a channel with that purpose, if it does.
    func refusal(of route: Route, on purpose: ChannelPurpose, from consumer: String, to provider: String) throws
        -> AppKineticsError?
    {
        guard purpose == .topic else { return refusal(of: route, from: consumer, to: provider) }
        return try refusal(ofEventsOn: route.service.id, from: consumer, to: provider)
    }

    /// Throws unless a channel that `consumer` opened to `address` may go on with the provider that it reached.
    func checkChannel(from consumer: String, to provider: String, openedAt address: String?) throws {
        guard try callee(at: address ?? provider, for: consumer).bundleID == provider else {
            throw AppKineticsError(
                .applicationNotFound, "The URL scheme has passed from \(provider) to another app. Try again.")
        }
    }

    /// Nil for `provider` gives the consents to topics.
    private func caller(_ bundleID: String, withConsentsFor provider: String?) -> AccessRules.Caller {
        var caller = AccessRules.Caller(bundleID)
        guard let app = apps[bundleID] else { return caller }
        if app.isSandboxed {
            caller.declared = (app.registration.uses ?? []).map { Restriction(service: $0, mark: Restriction.passes) }
        }
        for entry in app.consents?.entries ?? [] where entry.provider == provider {
            caller.consentAges[entry.service] = now.map(entry.age) ?? .zero
        }
        return caller
    }
}
