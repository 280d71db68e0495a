import Foundation
import KineticsChannel
import KineticsCrypto
import KineticsModel
import KineticsProtocol
import KineticsSystem
import XCTest

/// Apps whose channels are joined with no loss and no delay, on virtual time. Any of them can be stopped.
final class ChannelBench {
    /// How a request ended, once it has.
    final class Outcome: Caller {
        private(set) var result: Result<Answer, any Error>?

        var error: AppKineticsError? {
            guard case .failure(let error) = result else { return nil }
            return AppKineticsError(wrapping: error)
        }

        var reply: [UInt8]? { try? result?.get().message.body.array }

        func wasDelivered() {}

        func ended(with outcome: Result<Answer, any Error>) { result = outcome }
    }

    /// Its handlers run until the test answers for them.
    final class App: Transport, RequestRunner, Cancellable {
        private(set) var channels: ChannelSet!
        private(set) var requests: [IncomingMessage] = []
        private(set) var requestFramesSent = 0
        private(set) var cancellations = 0
        /// The memory that each request is said to take, beyond its body.
        var extraWeight = 0
        /// A stopped app reads nothing until it goes on.
        var isStopped = false {
            didSet { readInput() }
        }

        /// A busy app reads nothing either, but its process is seen to run.
        var isBusy = false {
            didSet { readInput() }
        }

        let peer: Peer
        private unowned let bench: ChannelBench
        private let nextLane: Guarded<(any LaneSocket)?> = Guarded(nil)
        private var input: [(bytes: [UInt8], descriptors: [Descriptor])] = []
        private var running: [(channel: ProviderChannel, number: UInt64, leases: [DescriptorLease])] = []

        fileprivate init(_ bundleID: String, features: [Feature]?, on bench: ChannelBench) throws {
            let key = try KeyPair()
            let endpoint = Endpoint(bundleID: bundleID, process: try XCTUnwrap(ProcessID.current), instance: RandomID())
            var peer = Peer(endpoint: endpoint, publicKey: Data(key.publicKey), role: .channel)
            peer.features = features
            self.peer = peer
            self.bench = bench
            let context = ChannelContext(
                bundleID: bundleID, scheduler: bench.time, descriptorBudget: bench.time.makeDescriptorBudget(),
                isStopped: { [unowned bench] in bench.apps[$0.bundleID]?.isStopped == true }, log: { _ in },
                makeLane: { [nextLane] _, _ in nextLane.value })
            channels = ChannelSet(context: context)
            channels.provider.makeRunner = { [unowned self] _ in self }
            channels.add(key, for: .channel)
            channels.attaching(to: ChannelContext.Relay(transport: self))
        }

        func call(
            _ provider: App, kind: ChannelHeader.Kind = .call, body: [UInt8] = [], files: Int = 0,
            needing feature: Feature? = nil
        ) throws
            -> Outcome
        {
            let message = OutgoingMessage(
                kind, route: try Route(service: "a.b", version: "1", method: "m").bytes, body: EncodedValue(body),
                descriptors: Array(repeating: try Descriptor.inMemory(), count: files))
            let target = Consumer.Target(purpose: .service, address: provider.peer.endpoint.bundleID)
            let outcome = Outcome()
            channels.consumer.start(PendingCall(message, to: target, timeout: nil, needing: feature), for: outcome)
            return outcome
        }

        func send(to provider: App) throws {
            let message = OutgoingMessage(
                .send, route: try Route(service: "a.b", version: "1", method: "m").bytes, body: EncodedValue([]))
            let target = Consumer.Target(purpose: .service, address: provider.peer.endpoint.bundleID)
            channels.consumer.start(PendingCall(message, to: target, timeout: nil, needing: nil), for: Outcome())
        }

        /// Loses its broker, and has its channels taken up by the next after so long.
        func loseBroker(for duration: Duration) throws {
            channels.relayLost()
            try bench.run(for: duration)
            channels.attaching(to: ChannelContext.Relay(transport: self))
            for channel in channels.resumptions {
                try deliver(Resend(channel: channel.channel, isProvider: channel.isProvider, sequence: 0))
            }
        }

        func enterLane(_ notice: LaneOpened, on socket: any LaneSocket) throws {
            nextLane.withLock { $0 = socket }
            try channels.receive(ControlMessage(notice), descriptors: [Descriptor.inMemory()])
        }

        func answerAll(with body: [UInt8]) {
            for job in running {
                job.channel.finish(job.number, with: OutgoingMessage(.reply, body: EncodedValue(body)))
            }
            running = []
        }

        /// Reads what has come so far, and stays stopped.
        func readOnce() {
            let frames = input
            input = []
            for frame in frames {
                bench.time.check {
                    try frame.bytes.withUnsafeBytes { try read(Frame($0, descriptors: frame.descriptors)) }
                }
            }
        }

        func send(_ frame: UnsafeRawBufferPointer, descriptors: [Descriptor], mark: UInt8) {
            if Frame(frame).kind == .channel, (try? ChannelHeader(Frame(frame)))?.kind.isRequest == true {
                requestFramesSent += 1
            }
            bench.time.check { try bench.route(Frame(frame, descriptors: descriptors), from: self) }
        }

        func refusal(numbered code: Int, of route: Route) -> AppKineticsError { AppKineticsError(.notAllowed, "No.") }

        func start(
            _ request: IncomingMessage, leases: [DescriptorLease], deadline: Instant, on channel: ProviderChannel
        )
            -> Work?
        {
            requests.append(request)
            running.append((channel, request.id, leases))
            return Work(size: request.body.count + extraWeight, handler: self)
        }

        func cancel() { cancellations += 1 }

        fileprivate func deliver(_ bytes: [UInt8], descriptors: [Descriptor] = []) {
            input.append((bytes, descriptors))
            readInput()
        }

        fileprivate func deliver(_ notice: some Notice) throws {
            for frame in try ControlMessage(notice).frames() { deliver(frame) }
        }

        private func readInput() {
            bench.time.at(bench.time.now) { [self] in
                if !isStopped, !isBusy { readOnce() }
            }
        }

        private func read(_ frame: Frame) throws {
            if frame.kind == .channel {
                try channels.receive(frame)
            } else {
                try channels.receive(Array(frame.payload).decodeCBOR(ControlMessage.self))
            }
        }
    }

    /// The names of the notices about lanes that apps have sent.
    private(set) var notices: [String] = []
    private let time = VirtualTime(seed: 1)
    private var apps: [String: App] = [:]
    private var relays: [ChannelID: (consumer: App, provider: App)] = [:]

    func app(_ bundleID: String, offering features: [Feature]? = nil) throws -> App {
        let app = try App(bundleID, features: features, on: self)
        apps[bundleID] = app
        return app
    }

    func run(for duration: Duration = .milliseconds(100)) throws { try time.run(until: time.now + duration) }

    private func route(_ frame: Frame, from sender: App) throws {
        if frame.kind == .channel {
            let header = try ChannelHeader(frame)
            let reader = header.isFromProvider ? relays[header.channel]?.consumer : relays[header.channel]?.provider
            reader?.deliver(Array(frame.bytes.assumingMemoryBound(to: UInt8.self)), descriptors: frame.descriptors)
            return
        }
        let message = try Array(frame.payload).decodeCBOR(ControlMessage.self)
        switch message.op {
        case OpenChannel.name: try open(message.content(), for: sender)
        case ChannelClosed.name: try close(message.content())
        default: notices.append(message.op ?? "")
        }
    }

    private func open(_ request: OpenChannel, for consumer: App) throws {
        let provider = try XCTUnwrap(apps[request.address ?? ""])
        relays[request.channel] = (consumer, provider)
        for (app, other) in [(provider, consumer), (consumer, provider)] {
            try app.deliver(
                ChannelOpened(
                    channel: request.channel, purpose: .service, isProvider: app === provider, ownRole: .channel,
                    peer: other.peer))
        }
    }

    private func close(_ notice: ChannelClosed) throws {
        guard let relay = relays.removeValue(forKey: notice.channel) else { return }
        let reason = notice.error ?? WireError(AppKineticsError(.providerExited, "The peer exited."))
        let other = notice.isProvider ? relay.consumer : relay.provider
        try other.deliver(ChannelClosed(channel: notice.channel, isProvider: !notice.isProvider, error: reason))
    }
}
