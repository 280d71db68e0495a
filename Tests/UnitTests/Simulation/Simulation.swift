import KineticsChannel
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// One seeded run: a consumer makes calls while things break, and every promise is checked as it goes.
final class Simulation {
    enum Mishap: CaseIterable { case brokerDies, providerDies, providerLeaves, connectionBreaks, policyChanges }

    enum Ending: Equatable {
        case answered
        case cancelled(Delivery)
        case timedOut(Delivery)
        case failed(Delivery)

        var delivery: Delivery {
            switch self {
            case .answered: .yes
            case .cancelled(let delivery), .timedOut(let delivery), .failed(let delivery): delivery
            }
        }
    }

    struct Breach: Error, CustomStringConvertible {
        let description: String

        init(_ description: String) { self.description = description }
    }

    /// What is known of one request. Its place among all of them is the first byte of its body.
    private struct Call {
        let message: OutgoingMessage
        /// A send has none once it is delivered.
        var deadline: Instant
        var wasHandled: Bool = false
        var ending: Ending?
    }

    private struct Witness: Caller {
        unowned let world: Simulation
        let number: Int

        func wasDelivered() { world.time.check { try world.sendWasDelivered(number) } }

        func ended(with outcome: Result<Answer, any Error>) {
            world.time.check { try world.ended(number, with: outcome) }
        }
    }

    private struct Process {
        let app: SimulatedApp
        /// Tells the broker that launched it.
        let onExit: () throws -> Void
    }

    private struct Nonce: Hashable {
        let channel: ChannelID
        let isProviders: Bool
        let sequence: UInt64
    }

    static let consumerID: String = "com.example.consumer"
    static let providerID: String = "com.example.provider"
    private static let callCount: Int = 60
    private static let span: ClosedRange<Int> = 0...300_000
    private static let noise: [UInt8] = randomBytes(400_000)

    let time: VirtualTime
    let processes: SimulatedProcesses
    /// What every request asks for.
    let route: Route
    private(set) lazy var lanes: SimulatedLanes = SimulatedLanes(in: self)
    private(set) var broker: SimulatedBroker?
    /// How often each thing of note happened, to show that the seeds reach it.
    private(set) var tally: [String: Int] = [:]
    private let mishaps: [Mishap]
    private var providers: [Process] = []
    private var leavers: [SimulatedApp] = []
    private var calls: [Call] = []
    private var lastHandled: [ChannelID: Int] = [:]
    private var sealed: [Nonce: [UInt8]] = [:]

    init(seed: UInt64, mishaps: [Mishap]) throws {
        time = VirtualTime(seed: seed)
        processes = SimulatedProcesses(time: time)
        route = try Route(service: "a.b", version: "1", method: "m")
        self.mishaps = mishaps
    }

    /// Returns how each call ended, in order.
    func run() throws -> [Ending] {
        let file = try Descriptor.inMemory()
        let consumer = try SimulatedApp(Self.consumerID, in: self)
        defer {
            for app in [consumer] + providers.map(\.app) + leavers { app.die() }
            broker.take()?.die()
            try? time.run()
            time.stop()
        }
        broker = try SimulatedBroker(in: self)
        try consumer.connect()
        for _ in 0..<Self.callCount { time.after(Self.span) { self.call(from: consumer, attaching: file) } }
        for _ in 0..<time.pick(1...12) {
            time.after(Self.span) { [self] in strike(mishaps[time.pick(0...mishaps.count - 1)], consumer: consumer) }
        }
        try time.run()
        guard !leavers.contains(where: \.isAlive) else { throw Breach("A provider said goodbye and never exited.") }
        return try calls.enumerated().map { number, call in
            guard let ending = call.ending else { throw Breach("Call \(number) never ended.") }
            guard ending.delivery == .unknown || call.wasHandled == (ending.delivery == .yes) else {
                throw Breach("Call \(number) ended as \(ending), which is untrue.")
            }
            return ending
        }
    }

    /// Those that a broker would have listed for the next.
    var servingProcesses: [ProcessID] { providers.map(\.app).filter(\.hasAttached).map(\.identity.process) }

    func note(_ occurrence: String) { tally[occurrence, default: 0] += 1 }

    func startProvider(onExit: @escaping () throws -> Void) {
        time.check {
            let app = try SimulatedApp(Self.providerID, providing: [route.service], in: self)
            providers.append(Process(app: app, onExit: onExit))
            time.after(1...20_000, app.connect)
        }
    }

    private func call(from app: SimulatedApp, attaching file: Descriptor) {
        let number = calls.count
        let size = time.pick(time.oneIn(10) ? 0...400_000 : 0...100)
        let fileCount = time.oneIn(6) ? time.pick(time.oneIn(8) ? 1...Limits.attachmentsPerMessage : 1...40) : 0
        let message = OutgoingMessage(
            time.oneIn(8) ? .send : .call, route: route.bytes,
            body: EncodedValue([UInt8(number)] + Self.noise.dropFirst(number).prefix(size)),
            descriptors: Array(repeating: file, count: fileCount))
        let timeout: Duration? = time.oneIn(6) ? .microseconds(time.pick(1...40_000)) : nil
        calls.append(Call(message: message, deadline: timeout.map { time.now + $0 } ?? .never))

        let consumer = app.channels.consumer
        let call = PendingCall(
            message, to: Consumer.Target(purpose: .service, address: Self.providerID), timeout: timeout)
        if time.oneIn(8) { time.after(0...5000) { consumer.cancel(call) } }
        consumer.start(call, for: Witness(world: self, number: number))
    }

    private func strike(_ mishap: Mishap, consumer: SimulatedApp) {
        switch mishap {
        case .brokerDies:
            guard let dying = broker.take() else { return }
            dying.die()
            time.after(1...30_000) { [self] in broker = try SimulatedBroker(in: self) }
        case .providerDies:
            guard let process = providers.popLast() else { return }
            process.app.die()
            time.after(1...30_000, process.onExit)
        case .providerLeaves:
            guard let index = providers.lastIndex(where: \.app.hasAttached) else { return }
            let process = providers.remove(at: index)
            leavers.append(process.app)
            process.app.leave { [self] in
                note("a provider left")
                time.after(1...30_000, process.onExit)
            }
        case .connectionBreaks:
            let victim = time.oneIn(2) ? consumer : providers.last?.app
            victim?.link?.sever()
        case .policyChanges:
            broker?.changePolicy()
        }
    }

    // MARK: The promises

    /// A channel's keys are its own, and a frame's sequence number is its nonce.
    func checkNonce(of frame: Frame) throws {
        guard frame.kind == .channel else { return }
        let header = try ChannelHeader(frame)
        guard header.kind != .handshake else { return }
        let nonce = Nonce(channel: header.channel, isProviders: header.isFromProvider, sequence: header.sequence)
        guard let earlier = sealed[nonce] else {
            sealed[nonce] = Array(frame.bytes.assumingMemoryBound(to: UInt8.self))
            return
        }
        note("a frame was sent again")
        guard earlier.matches(frame.bytes) else {
            throw Breach("Two frames were sealed under nonce \(header.sequence).")
        }
    }

    func handlerRan(for request: IncomingMessage, on channel: ChannelID, until deadline: Instant) throws {
        let number = try identify(request)
        guard !calls[number].wasHandled else { throw Breach("Call \(number) ran twice.") }
        calls[number].wasHandled = true
        guard lastHandled.updateValue(number, forKey: channel) ?? -1 < number else {
            throw Breach("Call \(number) ran after a later one.")
        }
        guard deadline >= calls[number].deadline else { throw Breach("Call \(number) was given too little time.") }
        if request.kind == .call, deadline == .never, calls[number].deadline != .never {
            throw Breach("The provider was not told the deadline of call \(number).")
        }
    }

    /// The number of the call whose contents the message has.
    private func identify(_ message: IncomingMessage) throws -> Int {
        let body = message.body.array
        guard let number = body.first.map(Int.init), number < calls.count,
            calls[number].message.descriptors.count == message.descriptors.count,
            calls[number].message.body.array.withUnsafeBytes(body.matches)
        else { throw Breach("A message was corrupted.") }
        return number
    }

    private func sendWasDelivered(_ number: Int) throws {
        note("a send was delivered")
        guard calls[number].wasHandled else { throw Breach("Send \(number) was said to be delivered, and was not.") }
        calls[number].deadline = .never
    }

    private func ended(_ number: Int, with outcome: Result<Answer, any Error>) throws {
        let ending: Ending
        switch outcome {
        case .success(let answer):
            guard try identify(answer.message) == number else { throw Breach("Call \(number) got another's reply.") }
            ending = .answered
        case .failure(let failure):
            let error = AppKineticsError(wrapping: failure)
            switch error.code {
            case .cancelled: ending = .cancelled(error.delivered)
            case .timedOut: ending = .timedOut(error.delivered)
            default: ending = .failed(error.delivered)
            }
        }
        note("\(ending)".replacing("KineticsModel.Delivery.", with: ""))
        guard calls[number].ending == nil else { throw Breach("Call \(number) ended twice.") }
        calls[number].ending = ending
        guard time.now <= calls[number].deadline else { throw Breach("Call \(number) outlived its deadline.") }
        if case .timedOut = ending, time.now < calls[number].deadline {
            throw Breach("Call \(number) timed out early.")
        }
    }
}
