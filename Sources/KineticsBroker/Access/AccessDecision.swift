import KineticsCatalog
import KineticsModel
import KineticsProtocol

/// Who may call what, as a pure function of the apps and the rules at one moment.
struct AccessDecision {
    let apps: AppTable
    let rules: AccessRules

    /// The app at an address, if `caller` may reach it at all.
    func callee(at address: String, for caller: String) throws -> AppRecord {
        let callerUser = try apps.app(caller).activation?.user
        let app = try apps.app(at: address)
        guard let activation = app.activation else {
            throw AppKineticsError(.applicationNotFound, AppRecord.notActivated(app.bundleID).message)
        }
        if let exclusion = app.exclusion {
            let code: AppKineticsError.Code = exclusion.code == .notEntitled ? .applicationNotFound : .notAllowed
            throw AppKineticsError(code, exclusion.message)
        }
        guard activation.user == callerUser else {
            throw AppKineticsError(
                .enterpriseUserNotMatch,
                "\(caller) and \(app.bundleID) were activated for different users. Activate both for the same one.")
        }
        return app
    }

    /// Why policy refuses this request between two apps that may reach each other, if it does.
    func refusal(of route: Route, from consumer: String, to provider: String) -> AppKineticsError? {
        let mark = rules.restrictions(on: consumer, calling: provider).mark(for: route)
        return mark == 0 ? nil : AccessRules.error(numbered: Int(mark), for: route, from: consumer)
    }

    /// Throws unless a channel that `consumer` opened to `address` may go on with the provider that it reached.
    func checkChannel(from consumer: String, to provider: String, openedAt address: String?) throws {
        guard try callee(at: address ?? provider, for: consumer).bundleID == provider else {
            throw AppKineticsError(
                .applicationNotFound, "The URL scheme has passed from \(provider) to another app. Try again.")
        }
    }
}
