import KineticsChannel
import KineticsModel
import KineticsProtocol
import KineticsSystem

@testable import KineticsBroker

/// A socket pair between two apps. Its frames overtake those on the relay, and are overtaken by them.
final class SimulatedLane: LaneSockets {
    final class End: LaneSocket {
        /// Stands for this end on its way from the broker to the app.
        let descriptor: Descriptor
        let runsBesidePeer: Bool
        fileprivate(set) var isStarted: Bool = false
        fileprivate var unread: [[UInt8]] = []
        private let lane: SimulatedLane
        private var listener: (any LaneListener)?
        private var isReadPending: Bool = false

        fileprivate init(of lane: SimulatedLane) throws {
            self.lane = lane
            descriptor = try Descriptor.inMemory()
            runsBesidePeer = lane.world.time.oneIn(2)
        }

        /// Now and then it seems backed up, and is left for that reason.
        var queuedBytes: Int { world.time.oneIn(100) ? .max : 0 }
        private var world: Simulation { lane.world }

        func start(listener: any LaneListener) throws {
            if world.time.oneIn(10) {
                world.note("a lane could not be taken")
                throw AppKineticsError(.limitExceeded, "There are too many open files.")
            }
            isStarted = true
            self.listener = listener
            readLater()
        }

        func send(_ frame: UnsafeRawBufferPointer, descriptors: [Descriptor], mark: UInt8) {
            world.time.check {
                try world.checkNonce(of: Frame(frame))
                guard descriptors.isEmpty else { throw Simulation.Breach("Descriptors went on a lane.") }
            }
            guard lane.isOpen, let other = lane.ends.first(where: { $0 !== self }) else { return }
            other.unread.append(Array(frame.assumingMemoryBound(to: UInt8.self)))
            other.readLater()
        }

        func hasPermit() -> Bool { true }

        func drain() {
            lane.shutDown()
            if !unread.isEmpty { world.note("a close overtook frames on a lane") }
            while listener != nil, !unread.isEmpty { readOne() }
            close()
        }

        func close() {
            listener = nil
            lane.shutDown()
        }

        fileprivate func readLater() {
            guard !isReadPending, listener != nil else { return }
            isReadPending = true
            world.time.after(world.time.oneIn(40) ? 1...30_000 : 1...300) { [self] in
                isReadPending = false
                if !unread.isEmpty {
                    readOne()
                } else if !lane.isOpen {
                    listener.take()?.laneEnded(error: nil)
                }
                if !unread.isEmpty || !lane.isOpen { readLater() }
            }
        }

        private func readOne() {
            guard let listener else { return }
            world.note(world.broker == nil ? "a lane carried a frame without a broker" : "a lane carried a frame")
            let bytes = unread.removeFirst()
            world.time.check { try bytes.withUnsafeBytes { try listener.received(Frame($0)) } }
        }
    }

    /// The consumer's, and then the provider's.
    private(set) var ends: [End] = []
    private(set) var isOpen: Bool = true
    private unowned let world: Simulation

    init(in world: Simulation) throws {
        self.world = world
        ends = [try End(of: self), try End(of: self)]
    }

    /// Frames that their sender had queued, and not yet written, are lost.
    func cut() {
        guard isOpen else { return }
        for end in ends where !end.unread.isEmpty && world.time.oneIn(2) {
            end.unread.removeLast(world.time.pick(1...end.unread.count))
            world.note("a cut lost frames on a lane")
        }
        shutDown()
    }

    func unreadBytes(byProvider: Bool) -> Int { ends[byProvider ? 1 : 0].unread.reduce(0) { $0 + $1.count } }

    private func shutDown() {
        isOpen = false
        for end in ends { end.readLater() }
    }

    /// The lane and its ends refer to each other.
    func dispose() { ends = [] }
}

/// All the lanes of one run, which outlast the brokers that made them.
final class SimulatedLanes: LaneMaker {
    let permit: RandomID = RandomID()
    /// Far fewer than a real broker asks, so that a short run has many lanes.
    let requestsBeforeLane: Int
    private unowned let world: Simulation
    private var lanes: [SimulatedLane] = []

    init(in world: Simulation) {
        self.world = world
        requestsBeforeLane = world.time.pick(1...4)
    }

    deinit {
        for lane in lanes { lane.dispose() }
    }

    func makeLane() -> NewLane? {
        guard let lane = try? SimulatedLane(in: world) else { return nil }
        lanes.append(lane)
        return NewLane(consumerEnd: lane.ends[0].descriptor, providerEnd: lane.ends[1].descriptor, sockets: lane)
    }

    func revokePermit() {}

    func end(for descriptor: Descriptor) -> SimulatedLane.End? {
        lanes.lazy.flatMap(\.ends).first { $0.descriptor === descriptor }
    }

    /// An end that is still on its way closes with the broker.
    func brokerDied() {
        for lane in lanes where !lane.ends.allSatisfy(\.isStarted) { lane.cut() }
    }

    /// Some lanes find their permit gone. The rest are left when the broker asks for their frames.
    func brokerStarted() {
        for lane in lanes where lane.isOpen && world.time.oneIn(2) { lane.cut() }
    }
}
