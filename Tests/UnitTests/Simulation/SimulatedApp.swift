import KineticsChannel
import KineticsCrypto
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// A process that stays connected to whichever broker there is. Its channels are the library's own.
final class SimulatedApp {
    /// Shows the simulation each frame that the app writes.
    private final class WatchedTransport: Transport {
        private unowned let world: Simulation
        private let transport: any Transport

        init(_ transport: any Transport, in world: Simulation) {
            self.transport = transport
            self.world = world
        }

        func send(_ frame: UnsafeRawBufferPointer, descriptors: [Descriptor], mark: UInt8) {
            world.time.check { try world.checkNonce(of: Frame(frame)) }
            transport.send(frame, descriptors: descriptors, mark: mark)
        }
    }

    private static let attachRequest: Int = 1

    let channels: ChannelSet
    private(set) var link: SimulatedLink?
    private(set) var isAlive: Bool = true
    private(set) var hasAttached: Bool = false
    private unowned let world: Simulation
    let identity: SimulatedBroker.Identity
    private let instance: RandomID = RandomID()
    /// Some are of version 1, and stay on the relay.
    private let features: [Feature]?
    private var presence: Presence
    private var assembler: ControlAssembler = ControlAssembler()

    init(_ bundleID: String, providing services: [ServiceKey] = [], in world: Simulation) throws {
        let process = try world.processes.start()
        let key = try KeyPair()
        let runner = SimulatedRunner(in: world)
        let context = ChannelContext(
            bundleID: bundleID, scheduler: world.time, descriptorBudget: world.time.makeDescriptorBudget(),
            isStopped: { _ in false },
            log: { [time = world.time] line in time.check { throw Simulation.Breach(line) } },
            makeLane: { [unowned world] descriptor, _ in world.lanes.end(for: descriptor) })
        self.world = world
        identity = SimulatedBroker.Identity(bundleID: bundleID, process: process, publicKey: key.publicKey)
        features = world.time.oneIn(4) ? nil : Feature.supported
        presence = Presence(services: services, isResident: true)
        channels = ChannelSet(context: context)
        channels.provider.makeRunner = { _ in runner }
        channels.add(key, for: .channel)
    }

    func connect() throws {
        guard isAlive else { return }
        guard let broker = world.broker else {
            world.time.after(1...20_000, connect)
            return
        }
        let link = SimulatedLink(time: world.time)
        link.down.reader = SimulatedLink.Direction.Reader(receive: receive, ended: linkEnded)
        try broker.accept(link, from: identity)
        self.link = link
        assembler = ControlAssembler()
        var attach = Attach(instance: instance, presence: presence, resume: channels.resumptions)
        attach.features = features
        try link.up.send(ControlMessage(attach, id: Self.attachRequest))
        channels.attaching(to: ChannelContext.Relay(transport: WatchedTransport(link.up, in: world)))
    }

    /// Says goodbye, and exits once nothing is owed to anyone.
    func leave(then onExit: @escaping () -> Void) {
        presence = Presence()
        link?.up.notify(Announce(presence: presence))
        channels.provider.retire()
        // The library, too, closes in a later turn than the one in which it became settled.
        let exitIfSettled = { [self] in
            guard isAlive, channels.provider.isSettled else { return }
            world.time.after(1...500) { [self] in
                guard isAlive else { return }
                stop()
                link.take()?.close()
                onExit()
            }
        }
        channels.provider.progress.subscribe(exitIfSettled)
        exitIfSettled()
    }

    /// The link goes first, so that nothing more is said on it.
    func die() {
        link.take()?.sever()
        stop()
    }

    private func stop() {
        isAlive = false
        world.processes.end(identity.process)
        link?.down.reader = nil
        channels.provider.progress.removeAll()
        channels.stop(because: AppKineticsError(.cancelled, "The process has ended."))
    }

    private func receive(_ frame: Frame) throws {
        guard isAlive else { return }
        if frame.kind == .channel {
            try channels.receive(frame)
            return
        }
        guard let message = try assembler.add(frame, limit: Limits.parameterBytes) else { return }
        if message.id == Self.attachRequest {
            _ = try message.content(Attached.self)
            hasAttached = true
            channels.attached()
        } else {
            if message.op == LaneOpened.name, features == nil { throw Simulation.Breach("A lane came unasked.") }
            try channels.receive(message, descriptors: frame.descriptors)
        }
    }

    private func linkEnded() {
        guard isAlive else { return }
        link = nil
        channels.relayLost()
        world.time.after(1...20_000, connect)
    }
}
