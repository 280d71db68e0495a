import KineticsCatalog
import KineticsModel
import KineticsProtocol

/// What an app sends to join the broker, and about its channels.
struct SessionOperations {
    let turns: Turns
    let activator: Activator
    let compliance: ComplianceKeeper
    let states: StatePublisher
    let authority: any RoutingAuthority
    let router: Router
    let audit: any Auditing

    func add(to operations: Operations) {
        operations.answerLater(Attach.self, for: .proven, attach)
        operations.perform(Announce.self, for: .attached) { try $1.announce($0.presence) }
        operations.performInTurn(Activate.self, for: .attached, activator.activate)
        operations.answer(Resolve.self, for: .attached) { request, connection in
            let app = try authority.access.callee(at: request.address, for: connection.openApp()).registration
            return Resolution(bundleID: app.bundleID, isConfined: app.isConfined)
        }
        operations.perform(OpenChannel.self, for: .attached, router.opener.open)
        operations.perform(ChannelClosed.self, for: .attached, router.relays.close)
        operations.perform(LaneLeft.self, for: .attached, router.lanes.left)
        operations.perform(LaneRefused.self, for: .attached, router.laneAudit.record)
        operations.answer(CheckStreams.self, for: .open) { try check($0, for: $1.openApp()) }
    }

    /// The broker has only the provider's word that there are such streams, so the audit entry is the provider's.
    private func check(_ request: CheckStreams, for provider: String) throws -> [UInt8] {
        try Identifier.checkBundleID(request.consumer)
        guard request.routes.count <= CheckStreams.mostRoutes else {
            throw AppKineticsError(.limitExceeded, "Ask about \(CheckStreams.mostRoutes) routes at a time.")
        }
        let routes = try request.routes.map { try Route(bytes: $0) }
        // A consent that lapses keeps new requests out, and lets those that it has admitted go on.
        var access = authority.access
        access.now = nil
        let restrictions = access.restrictions(on: request.consumer, calling: provider)
        let marks = routes.map(restrictions.mark)
        if let index = marks.firstIndex(where: { $0 != 0 }) {
            let refusal = AccessRules.error(numbered: Int(marks[index]), for: routes[index], from: request.consumer)
            audit.record(.refused, app: provider, "It ends its streams to \(request.consumer): \(refusal.message)")
        }
        return marks
    }

    private func attach(_ request: Attach, on connection: Connection) async throws -> Attached {
        let identity = try connection.checkAttachment(request)
        var admission: Activator.Admission?
        if identity.role == .activation {
            admission = try await turns.take(for: identity.bundleID) {
                try await activator.admit(connection, as: identity, proof: request.proof, instance: request.instance)
            }
        }
        let isFirst = connection.endpoint == nil
        try connection.attach(request)
        connection.activation = admission
        compliance.admit(connection, as: identity)
        states.send(to: connection)
        if isFirst { try router.resumer.resume(request.resume + (request.resumeTopics ?? []), for: connection) }
        try connection.announce(request.presence)
        return Attached(features: Feature.supported)
    }
}
