import KineticsModel
import KineticsProtocol

extension Operations {
    func addSessionOperations() {
        perform(Attach.self, for: .proven) { request, connection, broker in
            guard let identity = connection.identity,
                connection.endpoint?.instance ?? request.instance == request.instance
            else {
                throw AppKineticsError.violation("a second instance on one connection")
            }
            let activator = Activator(broker: broker)
            connection.activation =
                identity.role == .activation
                ? try activator.admit(connection, as: identity, proof: request.proof, instance: request.instance) : nil
            let isFirst = connection.endpoint == nil
            connection.endpoint = Endpoint(
                bundleID: identity.bundleID, process: connection.process, instance: request.instance)
            connection.cancelDeadline()
            connection.sendState()
            if isFirst { try broker.router.resume(request.resume, for: connection) }
            try broker.update(request.presence, of: connection)
        }
        perform(Announce.self, for: .attached) { request, connection, broker in
            try broker.update(request.presence, of: connection)
        }
        perform(Activate.self, for: .attached) { request, connection, broker in
            try Activator(broker: broker).activate(request, on: connection)
        }
        answer(Resolve.self, for: .attached) { request, connection, broker in
            let app = try Directory(broker: broker).callee(at: request.address, for: connection).registration
            return Resolution(bundleID: app.bundleID, isConfined: app.isConfined)
        }
        perform(OpenChannel.self, for: .attached) { request, connection, broker in
            try broker.router.open(request, for: connection)
        }
        perform(ChannelClosed.self, for: .attached) { notice, connection, broker in
            broker.router.close(notice, from: connection)
        }
    }
}

extension Broker {
    fileprivate func update(_ presence: Presence, of connection: Connection) throws {
        guard presence.services.count <= Limits.servicesPerApp else { throw Presence.tooManyServices }
        let wasLocked = delegation.isLocked
        connection.presence = presence
        launcher.presenceChanged(of: connection)
        if let bundleID = connection.bundleID { router.retryOpens(waitingFor: bundleID) }
        if wasLocked != delegation.isLocked { stateChanged() }
    }
}
