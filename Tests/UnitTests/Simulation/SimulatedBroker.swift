import KineticsCatalog
import KineticsModel
import KineticsProtocol
import KineticsSystem

@testable import KineticsBroker

/// One life of a broker, from `Attach` on. The shipped router and launcher do the work, on simulated links.
final class SimulatedBroker {
    /// What the hello and the handshake of a connection would have proved.
    struct Identity {
        let bundleID: String
        let process: ProcessID
        let publicKey: [UInt8]
    }

    private unowned let world: Simulation
    private let authority: OpenAuthority
    private let clients: Clients
    private let returning: ReturningProcesses
    private let spawner: SimulatedSpawner
    private let launcher: Launcher
    private let router: Router
    private var links: [SimulatedLink] = []

    init(in world: Simulation) throws {
        self.world = world
        authority = try OpenAuthority(providing: world.route.service)
        clients = Clients(audit: NoAudit())
        returning = ReturningProcesses(
            world.servingProcesses.map { (Simulation.providerID, $0) }, clients: clients, on: world.processes)
        spawner = SimulatedSpawner(in: world)
        launcher = Launcher(
            spawner: spawner, findApp: { [authority] in authority.access.apps[$0] }, clients: clients,
            returning: returning,
            audit: clients.audit, on: world.time)
        router = Router(
            authority: authority, clients: clients, launcher: launcher, returning: returning, laneMaker: world.lanes,
            tracker: nil, on: world.processes)
        spawner.waiters = { [unowned launcher] in launcher.waiters(for: Simulation.providerID) }
        world.lanes.brokerStarted()
    }

    func changePolicy() { authority.changes.report(.policy) }

    func accept(_ link: SimulatedLink, from identity: Identity) throws {
        links.append(link)
        let connection = Connection(transport: link.down, process: identity.process, isAdmin: false, among: clients)
        try connection.prove(
            Connection.Identity(bundleID: identity.bundleID, role: .channel, publicKey: identity.publicKey))
        var assembler = ControlAssembler()
        link.up.reader = SimulatedLink.Direction.Reader(
            receive: { [weak self] frame in
                guard let self, !connection.isClosed else { return }
                if frame.kind == .channel {
                    try forward(frame, from: connection)
                } else if let message = try assembler.add(frame, limit: Limits.appRequestBytes) {
                    try handle(message, from: connection)
                }
            },
            ended: connection.close)
        link.down.onProgress = { [weak self] in
            connection.chargeOutput()
            self?.router.forwarder.requestDroppedFrames(for: connection.account)
        }
    }

    func die() {
        for link in links { link.sever() }
        world.lanes.brokerDied()
        router.stop()
        launcher.stop()
        returning.stop()
        clients.stop()
    }

    private func handle(_ message: ControlMessage, from connection: Connection) throws {
        switch message.op {
        case Attach.name:
            let request: Attach = try message.content()
            try connection.attach(request)
            try router.resumer.resume(request.resume, for: connection)
            if request.resume.contains(where: { router.relays[$0.channel].map(Self.isJoined) == true }) {
                world.note("a channel was resumed")
            }
            try connection.announce(request.presence)
            let answer = try Value(encoding: Attached(features: nil))
            connection.send(frames: try ControlMessage(answering: message.id ?? 0, with: .success(answer)).frames())
        case Announce.name: try connection.announce(message.content(Announce.self).presence)
        case OpenChannel.name: try router.opener.open(message.content(), for: connection)
        case ChannelClosed.name: router.relays.close(try message.content(), from: connection)
        case LaneLeft.name: router.lanes.left(try message.content(), from: connection)
        default: throw Simulation.Breach("An app sent \(message.op ?? "an answer").")
        }
    }

    /// A throw of the forwarder's would mean that it took an honest sender for a greedy one.
    private func forward(_ frame: Frame, from sender: Connection) throws {
        let header = try ChannelHeader(frame)
        let source = router.relays[header.channel]?.end(isProvider: header.isFromProvider)
        let reader = source?.connection === sender ? source?.other.connection?.transport : nil
        let queuedBefore = reader?.queuedBytes
        try router.forwarder.forward(frame, from: sender)
        guard let reader, reader.queuedBytes == queuedBefore else { return }
        world.note(
            source?.flow.droppedFrom == nil ? "a repeated frame was ignored" : "a frame was dropped for lack of room")
    }

    private static func isJoined(_ relay: Relay) -> Bool {
        relay.consumer.connection != nil && relay.provider.connection != nil
    }
}

/// Starts the simulation's providers.
private final class SimulatedSpawner: Spawner {
    private struct Started: LaunchedProcess {
        let outputHint: String = ""

        func terminate() {}
    }

    var waiters: () -> [ChannelID] = { [] }
    private unowned let world: Simulation
    private var startedCount: Int = 0
    private var isStopped: Bool = false

    init(in world: Simulation) { self.world = world }

    func stop() { isStopped = true }

    func start(_ order: LaunchOrder, report: @escaping (SpawnEvent) -> Void) {
        startedCount += 1
        let number = startedCount
        world.time.after(0...0) { report(.started(Started())) }
        // The news of an exit may come after a newer attempt has begun.
        world.startProvider { [self] in
            guard !isStopped else { return }
            let waitingBefore = waiters()
            report(.exited("died"))
            guard number < startedCount, !waitingBefore.isEmpty else { return }
            world.note("an old exit came during a new launch")
            guard waiters() == waitingBefore else { throw Simulation.Breach("An old exit failed a new launch.") }
        }
    }
}

/// A home with the simulation's two apps, no password and no rules.
private final class OpenAuthority: RoutingAuthority {
    let changes: Changes<AuthorityChange> = Changes()
    let access: AccessDecision

    init(providing service: ServiceKey) throws {
        var apps = AppTable()
        apps[Simulation.consumerID] = .activated(Simulation.consumerID)
        apps[Simulation.providerID] = .activated(Simulation.providerID) { $0.registration.services = [service] }
        access = AccessDecision(apps: apps, rules: try Policy([:]).access)
    }

    func checkCanStart(_ app: AppRecord, for purpose: ChannelPurpose) {}

    func destination(ofSubscriber endpoint: Endpoint) -> Destination? { nil }

    func admitForeground(of receiver: Connection, on purpose: ChannelPurpose, for sender: Connection?)
        -> AppKineticsError.Code?
    { nil }

    func destination(ofUnlocking opening: Relay.Opening, from caller: Connection) throws -> Destination {
        throw Simulation.Breach("An app asked for the password.")
    }

    func checkUnlocking(_ purpose: ChannelPurpose, from consumer: Connection, to provider: Connection) throws {
        throw Simulation.Breach("An app claimed a channel for unlocking.")
    }
}

private final class NoAudit: Auditing {
    func record(_ event: AuditEvent, app: String?, _ detail: String) {}
    func note(_ line: String) {}
}
