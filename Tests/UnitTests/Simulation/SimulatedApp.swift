import KineticsChannel
import KineticsCrypto
import KineticsProtocol
import KineticsSystem

/// A process that stays connected and works its `ChannelEnd`s, as the library does.
class SimulatedApp {
    unowned let world: Simulation
    private(set) var link: SimulatedLink?
    private(set) var ends: [ChannelEnd] = []
    private(set) var isAlive: Bool = true
    private let isProvider: Bool
    private var suspended: Set<ChannelID> = []

    init(isProvider: Bool, in world: Simulation) { (self.isProvider, self.world) = (isProvider, world) }

    func connected() {}
    func handle(_ event: ChannelEnd.Event, on end: ChannelEnd) throws {}
    /// `end` is nil where the channel never got its keys.
    func closed(_ id: ChannelID, end: ChannelEnd?) throws {}
    func established(_ end: ChannelEnd) throws {}

    final func connect() {
        guard isAlive else { return }
        guard let broker = world.broker else { return world.time.after(1...20_000, connect) }
        let link = SimulatedLink(isProviders: isProvider, time: world.time)
        broker.accept(link)
        link.down.receiver = { [weak self] in try self?.receive($0) }
        self.link = link
        link.up.send(.attach(resuming: ends.map(\.id)))
        connected()
    }

    final func die() {
        isAlive = false
        link.take()?.sever()
        ends = []
    }

    /// Changes a channel after a delay, if it is still open then, and sends what comes of that.
    final func later(_ delay: ClosedRange<Int>, on end: ChannelEnd, _ change: @escaping () throws -> Void) {
        world.time.after(delay) { [self] in
            guard ends.contains(where: { $0 === end }) else { return }
            try change()
            try flush(end)
        }
    }

    final func flush(_ end: ChannelEnd) throws {
        guard !suspended.contains(end.id) else { return }
        while let frame = try end.nextFrame(now: Instant(nanoseconds: Int64(world.time.now) * 1000)) {
            try write(frame)
        }
    }

    private func write(_ frame: SealedFrame) throws {
        try world.checkNonce(of: frame)
        link?.up.send(.frame(frame))
    }

    private func receive(_ packet: SimulatedLink.Packet) throws {
        guard isAlive else { return }
        defer { world.broker?.feedStarved() }
        switch packet {
        case .opened(let id, let ciphers, let consumers):
            link?.up.send(.accepted(id, consumers))
            try add(id, ciphers)
        case .accepted(let id, let ciphers): try add(id, ciphers)
        case .frame(let frame): try receive(frame)
        case .resend(let id, let sequence):
            guard let end = ends.first(where: { $0.id == id }) else { return }
            suspended.remove(id)
            try end.framesToResend(from: sequence).forEach(write)
            try flush(end)
        case .closed(let id): try closed(id, end: ends.firstIndex { $0.id == id }.map { ends.remove(at: $0) })
        case .end:
            (link, suspended) = (nil, Set(ends.map(\.id)))
            world.time.after(1...20_000, connect)
        case .attach, .open: throw Simulation.Breach("The broker sent a request of an app's.")
        }
    }

    private func add(_ id: ChannelID, _ ciphers: Handshake.Ciphers) throws {
        ends.append(ChannelEnd(id: id, isProvider: isProvider, ciphers: ciphers))
        try established(ends[ends.count - 1])
    }

    private func receive(_ sealed: SealedFrame) throws {
        let header = try sealed.header
        guard let end = ends.first(where: { $0.id == header.channel }) else { return }
        let event = try sealed.bytes.withUnsafeBytes {
            try end.receive(Frame($0, descriptors: sealed.descriptors), header: header)
        }
        if case .roomWanted(let message, _) = event { later(1...3000, on: end) { try end.grantRoom(for: message) } }
        try handle(event, on: end)
        try flush(end)
        guard end.acknowledgement == .soon else { return }
        later(5000...5000, on: end) { if end.acknowledgement == .soon { try end.signal(.acknowledgement) } }
    }
}

/// Echoes each request after a while, and is at times too busy to give credit.
final class SimulatedProvider: SimulatedApp {
    override func handle(_ event: ChannelEnd.Event, on end: ChannelEnd) throws {
        switch event {
        case .message(let request):
            try world.handlerRan(for: request, on: end.id)
            later(1...4000, on: end) {
                end.enqueue(
                    OutgoingMessage(.reply, id: request.id, body: request.body, descriptors: request.descriptors))
            }
            guard world.time.oneIn(8) else { return }
            end.withholdsCredit = true
            later(1...20_000, on: end) { end.withholdsCredit = false }
        case .cancelled(let number): try end.withdraw(number)
        default: break
        }
    }
}

/// Calls the provider, over a new channel whenever the last has closed. A call's number is its number on the channel.
final class SimulatedConsumer: SimulatedApp {
    private var opening: ChannelID?
    private var waiting: [OutgoingMessage] = []
    private var unanswered: [UInt64] = []

    func call(_ request: OutgoingMessage) throws {
        waiting.append(request)
        if let end = ends.first { try established(end) } else if opening == nil { connected() }
    }

    func cancel(_ number: UInt64) throws {
        guard let end = ends.first, unanswered.contains(number) else { return }
        unanswered.removeAll { $0 == number }
        try world.ended(number, .cancelled(end.delivery(of: number)))
        if try !end.withdraw(number) { try end.signal(.cancel, about: number) }
        try flush(end)
    }

    override func connected() {
        opening = ends.isEmpty && !waiting.isEmpty && link != nil ? ChannelID() : nil
        if let opening { link?.up.send(.open(opening)) }
    }

    override func established(_ end: ChannelEnd) throws {
        waiting.forEach(end.enqueue)
        (unanswered, waiting, opening) = (unanswered + waiting.map(\.id), [], nil)
        try flush(end)
    }

    override func handle(_ event: ChannelEnd.Event, on end: ChannelEnd) throws {
        guard case .message(let reply) = event, unanswered.contains(reply.id) else { return }
        unanswered.removeAll { $0 == reply.id }
        try world.check(reply)
        try world.ended(reply.id, .answered)
    }

    override func closed(_ id: ChannelID, end: ChannelEnd?) throws {
        guard end != nil || id == opening else { return }
        for number in unanswered { try world.ended(number, .failed(end?.delivery(of: number) ?? .no)) }
        for request in waiting { try world.ended(request.id, .failed(.no)) }
        (unanswered, waiting, opening) = ([], [], nil)
    }
}
