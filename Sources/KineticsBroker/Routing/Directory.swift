import KineticsCatalog
import KineticsModel
import KineticsWire

/// Decides who may reach whom, and which process answers for an app.
struct Directory {
    enum Destination {
        case process(Connection)
        case launch(bundleID: String)
    }

    let broker: Broker

    /// The app that a connection acts for, if it may call others at all.
    func caller(_ connection: Connection) throws -> AppRecord {
        guard connection.isOpen, let bundleID = connection.bundleID else {
            throw AppKineticsError(.notAuthorized, "An app must open its container before it can call another.")
        }
        return try broker.registry.app(bundleID)
    }

    /// The app at an address, if this connection may call it.
    func callee(at address: String, for connection: Connection) throws -> AppRecord {
        let (caller, app) = (try caller(connection), try broker.registry.app(at: address))
        guard let activation = app.activation else {
            throw AppKineticsError(.applicationNotFound, AppRecord.notActivated(app.bundleID).message)
        }
        guard activation.user == caller.activation?.user else {
            throw AppKineticsError(
                .enterpriseUserNotMatch,
                "\(caller.bundleID) and \(app.bundleID) were activated for different users. Activate both for the same one."
            )
        }
        return app
    }

    func destination(of request: OpenChannel, from caller: Connection) throws -> Destination {
        switch request.purpose {
        case .service, .foreground: try provider(for: request, from: caller)
        case .authentication: delegate()
        }
    }

    /// Whether a channel between these two may go on, after a restart or a change of the registry.
    func checkStanding(of relay: Relay, consumer: Connection, provider: Connection) throws {
        switch relay.purpose {
        case .service, .foreground:
            guard provider.isOpen, let bundleID = provider.bundleID else {
                throw AppKineticsError(.notAuthorized, "The provider is no longer authorized.")
            }
            guard try callee(at: relay.address ?? bundleID, for: consumer).bundleID == bundleID else {
                throw AppKineticsError(
                    .applicationNotFound, "The URL scheme has passed from \(bundleID) to another app. Try again.")
            }
        case .authentication:
            guard broker.delegation.isDelegate(provider) else {
                throw AppKineticsError(.delegateUnavailable, "The authentication delegate has changed. Try again.")
            }
        }
    }

    private func provider(for request: OpenChannel, from caller: Connection) throws -> Destination {
        guard let address = request.address else { throw AppKineticsError.violation("an open without an address") }
        let (app, service) = (try callee(at: address, for: caller), request.service)
        let route = try Route(service: service.id, version: service.version.description, method: request.method)
        if let sender = caller.bundleID,
            let code = broker.policies.policy.access.refusal(of: route, from: sender, to: app.bundleID)
        {
            throw AccessRules.error(numbered: code.rawValue, for: route, from: sender)
        }
        let running = broker.clients.connections(of: app.bundleID).filter(\.isOpen)
        let best =
            running.first { $0.presence.services.contains(service) } ?? running.first { !$0.presence.services.isEmpty }
        if let process = best ?? running.first(where: { request.purpose == .foreground && $0.presence.isResident }) {
            return .process(process)
        }
        // Only a process that is on its way back from a broker restart can have services that are not registered.
        if broker.launcher.expectsReturn(of: app.bundleID) { return .launch(bundleID: app.bundleID) }
        guard request.purpose == .foreground || app.registration.services.contains(service) else {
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
