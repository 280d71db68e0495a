import KineticsChannel
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// One seeded run: a consumer makes calls while things break, and every promise is checked as it goes.
final class Simulation {
    enum Mishap: CaseIterable { case brokerDies, providerDies, connectionBreaks }

    enum Ending: Equatable {
        case answered
        case cancelled(Delivery)
        case failed(Delivery)
    }

    struct Breach: Error, CustomStringConvertible {
        let description: String

        init(_ description: String) { self.description = description }
    }

    private struct Nonce: Hashable {
        let channel: ChannelID
        let isProviders: Bool
        let sequence: UInt64
    }

    private static let calls: UInt64 = 60
    private static let span: ClosedRange<Int> = 0...300_000
    private static let noise: [UInt8] = randomBytes(400_000)

    let time: VirtualTime
    private(set) var broker: SimulatedBroker?
    /// How often each thing of note happened, to show that the seeds reach it.
    private(set) var tally: [String: Int] = [:]
    private let mishaps: [Mishap]
    private lazy var consumer: SimulatedConsumer = SimulatedConsumer(isProvider: false, in: self)
    private var providers: [(process: SimulatedProvider, onExit: () throws -> Void)] = []
    private var requests: [UInt64: OutgoingMessage] = [:]
    private var endings: [UInt64: Ending] = [:]
    private var handled: Set<UInt64> = []
    private var lastHandled: [ChannelID: UInt64] = [:]
    private var sealed: [Nonce: [UInt8]] = [:]

    init(seed: UInt64, mishaps: [Mishap]) { (time, self.mishaps) = (VirtualTime(seed: seed), mishaps) }

    /// Returns how each call ended, in order.
    func run() throws -> [Ending] {
        let (file, route) = (try Descriptor.inMemory(), try Route(service: "a.b", version: "1", method: "m").bytes)
        broker = SimulatedBroker(in: self)
        consumer.connect()
        for _ in 0..<Self.calls { time.after(Self.span) { try self.call(route, attaching: file) } }
        for _ in 0..<time.pick(1...12) {
            time.after(Self.span) { [self] in strike(mishaps[time.pick(0...mishaps.count - 1)]) }
        }
        try time.run()
        return try (1...Self.calls).map { number in
            guard let ending = endings[number] else { throw Breach("Call \(number) never ended.") }
            switch (ending, handled.contains(number)) {
            case (.answered, false), (.cancelled(.yes), false), (.failed(.yes), false), (.cancelled(.no), true),
                (.failed(.no), true):
                throw Breach("Call \(number) ended as \(ending), which is untrue.")
            default: return ending
            }
        }
    }

    func note(_ occurrence: String) { tally[occurrence, default: 0] += 1 }

    func startProvider(onExit: @escaping () throws -> Void) {
        let process = SimulatedProvider(isProvider: true, in: self)
        providers.append((process, onExit))
        time.after(1...20_000, process.connect)
    }

    private func call(_ route: [UInt8], attaching file: Descriptor) throws {
        let number = UInt64(requests.count + 1)
        let body = Self.noise.dropFirst(Int(number)).prefix(time.pick(time.oneIn(10) ? 0...400_000 : 0...100))
        let files = Array(repeating: file, count: time.oneIn(6) ? time.pick(1...40) : 0)
        let request = OutgoingMessage(.call, id: number, route: route, body: Array(body), descriptors: files)
        requests[number] = request
        if time.oneIn(8) { time.after(0...5000) { try self.consumer.cancel(number) } }
        try consumer.call(request)
    }

    private func strike(_ mishap: Mishap) {
        switch mishap {
        case .brokerDies:
            guard let dying = broker.take() else { return }
            dying.die()
            time.after(1...30_000) { [self] in broker = SimulatedBroker(in: self) }
        case .providerDies:
            guard let (process, onExit) = providers.popLast() else { return }
            process.die()
            time.after(1...30_000, onExit)
        case .connectionBreaks: (time.oneIn(2) ? consumer : providers.last?.process)?.link?.sever()
        }
    }

    // MARK: The promises

    /// A channel's keys are its own, and a frame's sequence number is its nonce.
    func checkNonce(of frame: SealedFrame) throws {
        let header = try frame.header
        let nonce = Nonce(channel: header.channel, isProviders: header.isFromProvider, sequence: header.sequence)
        guard let earlier = sealed.updateValue(frame.bytes, forKey: nonce) else { return }
        note("a frame was sent again")
        guard earlier == frame.bytes else { throw Breach("Two frames were sealed under nonce \(header.sequence).") }
    }

    func handlerRan(for request: IncomingMessage, on channel: ChannelID) throws {
        try check(request)
        guard handled.insert(request.id).inserted else { throw Breach("Call \(request.id) ran twice.") }
        guard lastHandled.updateValue(request.id, forKey: channel) ?? 0 < request.id else {
            throw Breach("Call \(request.id) ran after a later one.")
        }
    }

    func check(_ message: IncomingMessage) throws {
        guard let request = requests[message.id], request.descriptors.count == message.descriptors.count,
            request.body.withUnsafeBytes(message.body.matches)
        else { throw Breach("Call \(message.id) was corrupted.") }
    }

    func ended(_ number: UInt64, _ ending: Ending) throws {
        note("\(ending)".replacing("KineticsModel.Delivery.", with: ""))
        guard endings.updateValue(ending, forKey: number) == nil else { throw Breach("Call \(number) ended twice.") }
    }
}
