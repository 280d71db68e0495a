import FoundationEssentials
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Finds the process for each channel that a consumer asks for, waits for its launch, and introduces the two.
final class Opener {
    /// The channels that wait for a launch, or for a subscriber to come back.
    private(set) var waiting: Set<ChannelID> = []
    private let relays: Relays
    private let directory: Directory
    private let launcher: Launcher
    private let clients: Clients

    init(relays: Relays, directory: Directory, launcher: Launcher, clients: Clients) {
        self.relays = relays
        self.directory = directory
        self.launcher = launcher
        self.clients = clients
        relays.closings.subscribe(self) { $0.stopWaiting($1.relay) }
        launcher.changes.subscribe(self) { opener, change in
            switch change {
            case .retry(let bundleID): opener.retry(waitingFor: bundleID)
            case .failed(let waiters, let error): opener.launchFailed(for: waiters, error)
            }
        }
    }

    func open(_ request: OpenChannel, for consumer: Connection) throws {
        guard relays[request.channel] == nil else { throw AppKineticsError.violation("a channel ID that is in use") }
        let subscriber = request.subscriber
        let names = [request.address, request.method, subscriber?.bundleID, subscriber?.endpoint?.bundleID]
        guard names.compactMap(\.self).allSatisfy({ $0.utf8.count <= Identifier.maximumLength }) else {
            let message = "An address or a method has \(Identifier.maximumLength) bytes at most. Check the name."
            let error = WireError(AppKineticsError(.invalidArgument, message))
            consumer.send(ChannelClosed(channel: request.channel, isProvider: false, error: error))
            return
        }
        var request = request
        if !consumer.isAdmin { request.display = nil }
        let state = Relay.State.opening(Relay.Opening(request: request))
        guard
            let relay = relays.add(
                request.channel, purpose: request.purpose, state: state, for: consumer, isProvider: false)
        else { return }
        relay.address = request.address
        tryOpening(relay)
    }

    func retry(waitingFor bundleID: String) {
        for id in launcher.waiters(for: bundleID) {
            if let relay = relays[id] { tryOpening(relay) }
        }
    }

    /// Does nothing unless the relay is still opening.
    func tryOpening(_ relay: Relay) {
        guard let opening = relay.opening, let consumer = relay.consumer.connection else { return }
        do {
            switch try directory.destination(of: opening, from: consumer) {
            case .process(let provider):
                try connect(relay, opening.request, consumer: consumer, provider: provider)
            case .launch(let bundleID):
                wait(for: bundleID, with: relay, opening)
                launcher.request(
                    bundleID, for: relay.id, display: opening.request.display ?? [:],
                    purpose: relay.purpose)
            case .returning(let bundleID):
                wait(for: bundleID, with: relay, opening)
            }
        } catch {
            let error = AppKineticsError(wrapping: error)
            if !error.code.needsPerson, !error.needsConsent {
                clients.audit.record(.refused, app: consumer.bundleID, error.message)
            }
            relays.close(relay, because: error)
        }
    }

    private func wait(for bundleID: String, with relay: Relay, _ opening: Relay.Opening) {
        if opening.awaitedApp != bundleID { stopWaiting(relay) }
        var opening = opening
        opening.awaitedApp = bundleID
        relay.state = .opening(opening)
        waiting.insert(relay.id)
    }

    private func launchFailed(for waiters: [ChannelID], _ error: AppKineticsError) {
        for relay in waiters.compactMap({ relays[$0] }) {
            guard var opening = relay.opening, let bundleID = opening.awaitedApp else { continue }
            switch relay.purpose {
            case .service, .foreground, .topic:
                relays.close(relay, because: error)
            case .activation:
                relays.close(relay, because: AppKineticsError(.helperUnavailable, error.message))
            case .authentication:
                // The next delegate gets its turn.
                opening.failedLaunches[bundleID] = error
                relay.state = .opening(opening)
                tryOpening(relay)
            }
        }
    }

    private func connect(_ relay: Relay, _ request: OpenChannel, consumer: Connection, provider: Connection) throws {
        guard provider.account.usage.hasRoom(forDescriptors: 0, within: clients.total) else {
            throw AppKineticsError.notReading(provider)
        }
        guard var asking = Peer(consumer), let answering = Peer(provider) else { return }
        if relay.purpose == .authentication, consumer.isAdmin { asking.display = request.display ?? [:] }
        if relay.purpose == .authentication, consumer.sandbox != nil || directory.isSandboxed(asking.endpoint.bundleID)
        {
            // An older delegate would hand it the prompt.
            try Feature.consent.require(among: provider.features, of: answering.endpoint.bundleID)
            asking.isSandboxed = true
        }
        stopWaiting(relay)
        relay.state = .open
        relay.provider.bind(to: provider)
        provider.send(
            ChannelOpened(
                channel: relay.id, purpose: relay.purpose, isProvider: true, ownRole: answering.role, peer: asking))
        consumer.send(
            ChannelOpened(
                channel: relay.id, purpose: relay.purpose, isProvider: false, ownRole: asking.role, peer: answering))
        if !relay.purpose.isUnlockTraffic {
            clients.audit.record(.channelOpened, app: asking.endpoint.bundleID, "To \(answering.endpoint.bundleID).")
        }
    }

    private func stopWaiting(_ relay: Relay) {
        guard let bundleID = relay.opening?.awaitedApp else { return }
        waiting.remove(relay.id)
        launcher.withdraw(relay.id, from: bundleID)
    }
}

extension Peer {
    /// What the broker vouches for. Nil unless the connection is attached.
    fileprivate init?(_ connection: Connection) {
        guard let endpoint = connection.endpoint, let identity = connection.identity else { return nil }
        self.init(
            endpoint: endpoint, publicKey: Data(identity.publicKey), role: identity.role,
            candidacy: connection.activation?.candidacy)
        features = connection.features
    }
}
