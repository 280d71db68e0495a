import KineticsCatalog
import KineticsModel
import KineticsProtocol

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
        do {
            try broker.checkStanding(of: app)
        } catch let error as AppKineticsError {
            throw AppKineticsError(error.code == .notEntitled ? .applicationNotFound : .notAllowed, error.message)
        }
        guard activation.user == caller.activation?.user else {
            throw AppKineticsError(
                .enterpriseUserNotMatch,
                "\(caller.bundleID) and \(app.bundleID) were activated for different users. Activate both for the same one."
            )
        }
        return app
    }

    func destination(of request: OpenChannel, from caller: Connection, failedLaunches: [String: AppKineticsError])
        throws -> Destination
    {
        switch request.purpose {
        case .service, .foreground: try provider(for: request, from: caller)
        case .authentication: try delegate(for: caller, failedLaunches: failedLaunches)
        case .activation: try helper(for: caller)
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
        case .activation:
            guard let helper = consumer.activation?.candidacy?.helper, helper == provider.bundleID else {
                throw AppKineticsError(.notAllowed, "That app is not this one's helper.")
            }
            try broker.delegation.checkAvailable(helper)
        case .authentication:
            // One that unlocked for its own activation has nothing more to say, and its app may not be listed yet.
            guard broker.delegation.isDelegate(provider) || provider === consumer else {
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
        guard !broker.delegation.isLocked || canStartInBackground(app) else {
            throw AppKineticsError(
                .locked, "\(app.bundleID) needs the password to start. Give it with: appkinetics unlock")
        }
        return .launch(bundleID: app.bundleID)
    }

    /// A launched script app tries Background Authorize by itself. Whether another kind would, nobody can know.
    private func canStartInBackground(_ app: AppRecord) -> Bool {
        app.registration.program?.executable == nil
            && (try? BackgroundKeys(broker: broker).release(of: app, to: nil)) != nil
    }

    private func delegate(for caller: Connection, failedLaunches: [String: AppKineticsError]) throws -> Destination {
        guard caller.activation?.awaitsHelper != true else {
            throw AppKineticsError(.activationRefused, "The helper has not approved. Try again.")
        }
        let delegation = broker.delegation
        if let holder = delegation.keyHolder { return .process(holder) }
        // The one that holds the group key may be on its way back from a broker restart.
        let returning = delegation.candidates.first(where: broker.launcher.expectsReturn)
        if let returning { return .launch(bundleID: returning) }
        if let next = delegation.candidates.first(where: { failedLaunches[$0] == nil }) { return resident(of: next) }
        guard delegation.candidates.isEmpty, delegation.isDelegate(caller) else {
            throw delegation.unavailability(after: failedLaunches)
        }
        return .process(caller)
    }

    private func helper(for caller: Connection) throws -> Destination {
        guard let helper = caller.activation?.candidacy?.helper else {
            throw AppKineticsError(.notAllowed, "This connection has named no helper.")
        }
        try broker.delegation.checkAvailable(helper)
        return resident(of: helper)
    }

    /// A process that is still locked will do.
    private func resident(of bundleID: String) -> Destination {
        let running = broker.clients.connections(of: bundleID).first {
            $0.presence.isResident && $0.endpoint != nil && $0.identity?.role != .activation
        }
        return running.map(Destination.process) ?? .launch(bundleID: bundleID)
    }
}
