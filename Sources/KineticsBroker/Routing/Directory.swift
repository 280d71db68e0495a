import KineticsModel
import KineticsWire

/// Decides who may reach whom, and which process answers for an app.
struct Directory {
    enum Destination {
        case process(Connection)
        case launch(bundleID: String)
    }

    let broker: Broker

    /// The app at an address, if this caller may call it at all.
    func callee(at address: String, for caller: Connection) throws -> AppRecord {
        guard caller.isOpen, let callerID = caller.bundleID else {
            throw AppKineticsError(.notAuthorized, "An app must open its container before it can call another.")
        }
        let app = try broker.registry.app(address)
        guard let activation = app.activation else {
            throw AppKineticsError(.applicationNotFound, AppRecord.notActivated(app.bundleID).message)
        }
        guard activation.user == broker.registry.apps[callerID]?.activation?.user else {
            throw AppKineticsError(
                .enterpriseUserNotMatch,
                "\(callerID) and \(app.bundleID) were activated for different users. Activate both for the same one.")
        }
        return app
    }

    func destination(of request: OpenChannel, from caller: Connection) throws -> Destination {
        switch request.purpose {
        case .service: try provider(for: request, from: caller)
        case .authentication: delegate()
        }
    }

    /// Whether a channel between these two may go on, after a restart or a change of the registry.
    func checkStanding(of purpose: ChannelPurpose, consumer: Connection, provider: Connection) throws {
        switch purpose {
        case .service:
            guard provider.isOpen, let bundleID = provider.bundleID else {
                throw AppKineticsError(.notAuthorized, "The provider is no longer authorized.")
            }
            _ = try callee(at: bundleID, for: consumer)
        case .authentication:
            guard broker.delegation.isDelegate(provider) else {
                throw AppKineticsError(.delegateUnavailable, "The authentication delegate has changed. Try again.")
            }
        }
    }

    private func provider(for request: OpenChannel, from caller: Connection) throws -> Destination {
        guard let address = request.address, let service = request.service else {
            throw AppKineticsError.violation("an open without an address and a service")
        }
        let app = try callee(at: address, for: caller)
        let serving = broker.clients.connections(of: app.bundleID).filter { $0.isOpen && !$0.presence.services.isEmpty }
        if let process = serving.first(where: { $0.presence.services.contains(service) }) ?? serving.first {
            return .process(process)
        }
        // Only a process that is on its way back from a broker restart can have services that are not registered.
        if broker.launcher.expectsReturn(of: app.bundleID) { return .launch(bundleID: app.bundleID) }
        guard app.registration.services.contains(service) else {
            throw service.notFound(in: app.bundleID, among: app.registration.services)
        }
        // The caller may have a terminal to ask on, which a launched app would not.
        guard !broker.delegation.isLocked else {
            throw AppKineticsError(
                .locked, "\(app.bundleID) needs the password to start. Give it with: appkinetics unlock")
        }
        return .launch(bundleID: app.bundleID)
    }

    private func delegate() -> Destination {
        let running =
            broker.delegation.keyHolder
            ?? broker.clients.connections(of: Product.agentID).first(where: \.presence.isResident)
        return running.map(Destination.process) ?? .launch(bundleID: Product.agentID)
    }
}
