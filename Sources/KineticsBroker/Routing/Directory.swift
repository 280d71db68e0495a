import KineticsModel
import KineticsProtocol

/// Picks the process that answers for an app.
struct Directory {
    let authority: any RoutingAuthority
    let clients: Clients
    let returning: ReturningProcesses

    func destination(of opening: Relay.Opening, from caller: Connection) throws -> Destination {
        if opening.request.purpose.isUnlockTraffic {
            return try authority.destination(ofUnlocking: opening, from: caller)
        }
        return try provider(for: opening.request, from: caller)
    }

    func isSandboxed(_ bundleID: String) -> Bool { authority.access.apps.sandboxed.contains(bundleID) }

    /// Throws unless a channel that has both its ends may go on, after a restart or a change of the registry.
    func checkMayGoOn(_ relay: Relay) throws {
        guard let consumer = relay.consumer.connection, let provider = relay.provider.connection else { return }
        if relay.purpose.isUnlockTraffic {
            try authority.checkUnlocking(relay.purpose, from: consumer, to: provider)
            return
        }
        guard provider.isOpen, let bundleID = provider.bundleID else {
            throw AppKineticsError(.notAuthorized, "The provider is no longer authorized.")
        }
        try authority.access.checkChannel(from: consumer.openApp(), to: bundleID, openedAt: relay.address)
    }

    private func provider(for request: OpenChannel, from caller: Connection) throws -> Destination {
        guard let address = request.address else { throw AppKineticsError.violation("an open without an address") }
        let access = authority.access
        let sender = try caller.openApp()
        let app = try access.callee(at: address, for: sender)
        let service = request.service
        let route = try Route(service: service.id, version: service.version.description, method: request.method)
        if let refusal = try access.refusal(of: route, on: request.purpose, from: sender, to: app.bundleID) {
            throw refusal
        }
        if request.purpose == .topic { return try subscriber(of: app, for: request) }
        if let process = runningProcess(of: app.bundleID, for: request) { return .process(process) }
        // Only a process that is on its way back from a broker restart can have services that are not registered.
        if returning.includes(app.bundleID) { return .launch(bundleID: app.bundleID) }
        let isForAnyApp = request.purpose == .foreground && ForegroundService.includes(service.id)
        guard isForAnyApp || app.registration.services.contains(service) else {
            throw service.notFound(in: app.bundleID, among: app.registration.services)
        }
        if app.awaitsApproval { throw app.notActivated }
        try authority.checkCanStart(app, for: request.purpose)
        return .launch(bundleID: app.bundleID)
    }

    private func subscriber(of app: AppRecord, for request: OpenChannel) throws -> Destination {
        let topic = request.service.id
        if let endpoint = request.subscriber?.endpoint, endpoint.bundleID == app.bundleID,
            let destination = authority.destination(ofSubscriber: endpoint)
        {
            return destination
        }
        guard request.subscriber?.mayLaunch == true,
            authority.access.apps.bundleIDs(launchedFor: topic).contains(app.bundleID)
        else {
            throw AppKineticsError(.serviceNotFound, "That process of \(app.bundleID) does not subscribe to \(topic).")
        }
        // One that has not subscribed yet holds the events until it does.
        let residents = clients.connections(of: app.bundleID).filter { $0.isOpen && $0.presence.isResident }
        let subscribed = residents.first { $0.presence.interests?.contains { $0.topic == topic } == true }
        if let process = subscribed ?? residents.first(where: { $0.isServing(app) }) {
            try Feature.topics.require(among: process.features, of: app.bundleID)
            return .process(process)
        }
        if app.awaitsApproval { throw app.notActivated }
        if !returning.includes(app.bundleID) { try authority.checkCanStart(app, for: .topic) }
        return .launch(bundleID: app.bundleID)
    }

    private func runningProcess(of bundleID: String, for request: OpenChannel) -> Connection? {
        let running = clients.connections(of: bundleID).filter(\.isOpen)
        return running.first { $0.presence.services.contains(request.service) }
            ?? running.first { !$0.presence.services.isEmpty }
            ?? running.first { request.purpose == .foreground && $0.presence.isResident }
    }
}
