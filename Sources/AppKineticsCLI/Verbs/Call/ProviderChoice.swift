import AppKinetics
import KineticsCatalog
import KineticsProtocol

/// Finds the app and the version that `call` asks, where the command line leaves them out.
struct ProviderChoice {
    struct Chosen: Codable, Sendable {
        let address: String
        let version: String
    }

    let invocation: Invocation
    let wanted: ServiceRequirement

    /// It asks only about the app that it calls, so that a call costs the same however many apps there are.
    func choose(named: String?, for app: Application) async throws -> Chosen {
        let address = if let named { named } else { try await discover(for: app) }
        if let version = wanted.version { return Chosen(address: address, version: version.description) }
        let newest = try await services(at: address, for: app).filter(wanted.isMet).map(\.version).max()
        let version = newest ?? app.definitions.newestVersion(of: wanted.id) ?? .initial
        return Chosen(address: address, version: version.description)
    }

    /// None where the app cannot be called. The call itself then says why.
    private func services(at address: String, for app: Application) async throws -> [ServiceKey] {
        guard let provider = try? await app.session.broker.request(Resolve(address: address)) else { return [] }
        guard !Invocation.isInSandbox else {
            let offer = try await app.providers(of: wanted.id).first { $0.address == provider.bundleID }
            return offer?.services.compactMap(\.key) ?? []
        }
        return try await invocation.ask(ListApps(bundleID: provider.bundleID)).flatMap(\.registration.services)
    }

    private func discover(for app: Application) async throws -> String {
        let offers = try await app.providers(of: wanted.id, version: wanted.version?.description)
        if let first = offers.first, first.isDefault || offers.count == 1 { return first.address }
        guard offers.isEmpty else {
            throw AppKineticsError(
                .invalidArgument,
                "Several apps provide \(wanted.id): \(offers.map(\.address).cell).\nName one with --to, or choose for good with: appkinetics service default \(wanted.id) BUNDLE"
            )
        }
        guard !Invocation.isInSandbox else { throw AppKineticsError(.serviceNotFound, "No app provides \(wanted.id).") }
        // Calling an app that discovery left out gets the broker to say what is wrong with it.
        let registered = try await invocation.ask(ListApps()).map(\.registration)
        guard let unavailable = registered.first(where: { $0.services.contains { $0.id == wanted.id } }) else {
            let hint = await hint(among: registered)
            throw AppKineticsError(
                .serviceNotFound,
                "No app provides \(wanted.id).\(hint)\nSee what each provides with: appkinetics app list")
        }
        return unavailable.bundleID
    }

    /// What the user may have meant by a service that no app provides.
    private func hint(among registered: [AppRegistration]) async -> String {
        if let app = registered.first(where: { $0.bundleID == wanted.id }), !app.services.isEmpty {
            return " That is an app, which provides: \(app.services.map(\.id).cell)."
        }
        let troubles = (try? await invocation.ask(CheckDropIns())) ?? []
        if let trouble = troubles.first(where: { $0.message.contains(wanted.id) }) {
            return "\n\(trouble.message)\nFix: \(trouble.fix)"
        }
        return wanted.id.nearest(among: registered.flatMap(\.services).map(\.id)).map { " Did you mean \($0)?" } ?? ""
    }
}
