import KineticsChannel
import KineticsModel
import KineticsProtocol
import KineticsSystem
import XCTest

/// What an end checks for itself on a lane, where a peer can write what the library never would.
final class LaneCheckTests: XCTestCase {
    /// Keeps what is written until the test passes it on.
    private final class HeldSocket: LaneSocket {
        var written: [[UInt8]] = []
        var listener: (any LaneListener)?
        var queuedBytes: Int = 0
        let runsBesidePeer: Bool = true

        func start(listener: any LaneListener) { self.listener = listener }
        func hasPermit() -> Bool { true }

        func drain() { close() }
        func close() { listener = nil }

        func send(_ frame: UnsafeRawBufferPointer, descriptors: [Descriptor], mark: UInt8) {
            written.append(Array(frame.assumingMemoryBound(to: UInt8.self)))
        }

        func pass(to other: HeldSocket, marking mark: UInt8 = 0) throws {
            for var bytes in written {
                bytes[Frame.markOffset] = mark
                try bytes.withUnsafeBytes { try other.listener?.received(Frame($0)) }
            }
            written = []
        }
    }

    private let bench = ChannelBench()
    private let consumerEnd = HeldSocket()
    private let providerEnd = HeldSocket()

    func testPeersMarkMeansNothing() throws {
        let (consumer, provider) = try openLane(restrictions: [])
        let call = try consumer.call(provider)
        try bench.run()
        try consumerEnd.pass(to: providerEnd, marking: UInt8(AppKineticsError.Code.notAllowed.rawValue))
        provider.answerAll(with: [7])
        try bench.run()
        try providerEnd.pass(to: consumerEnd)
        XCTAssertEqual(call.reply, [7])
    }

    func testProviderRefusesWhatItWasToldTo() throws {
        let restriction = Restriction(
            service: "a.*", version: nil, methods: ["m"], mark: UInt8(AppKineticsError.Code.methodDisabled.rawValue))
        let (consumer, provider) = try openLane(restrictions: [restriction])
        let call = try consumer.call(provider)
        try bench.run()
        try consumerEnd.pass(to: providerEnd)
        try bench.run()
        try providerEnd.pass(to: consumerEnd)
        XCTAssertEqual(call.error?.delivered, .no)
        XCTAssertEqual(bench.notices, [LaneRefused.name])
    }

    func testLaneThatBacksUpIsLeftForTheRelay() throws {
        let (consumer, provider) = try openLane(restrictions: [])
        let call = try consumer.call(provider)
        try bench.run()
        try consumerEnd.pass(to: providerEnd)
        providerEnd.queuedBytes = 4 * Limits.windowBytes + 1
        provider.answerAll(with: [7])
        try bench.run()
        XCTAssertNil(providerEnd.listener)
        XCTAssertEqual(bench.notices, [LaneLeft.name])
        XCTAssertEqual(call.reply, [7])
    }

    func testRequestInSmallPiecesIsRefusedOverTheLimitAndTheChannelStays() throws {
        let (consumer, provider) = try openLane(restrictions: [])
        provider.extraWeight = Limits.requestBytesPerConsumer + 1
        let heavy = try consumer.call(provider)
        let refused = try consumer.call(provider, body: randomBytes(60_000))
        try bench.run()
        try consumerEnd.pass(to: providerEnd)
        provider.answerAll(with: [7])
        try bench.run()
        try providerEnd.pass(to: consumerEnd)
        XCTAssertEqual(refused.error?.code, .limitExceeded)
        XCTAssertEqual(heavy.reply, [7])
    }

    private func openLane(restrictions: [Restriction]) throws -> (ChannelBench.App, ChannelBench.App) {
        let consumer = try bench.app("com.example.consumer")
        let provider = try bench.app("com.example.provider")
        _ = try consumer.call(provider)
        try bench.run()
        provider.answerAll(with: [])
        try bench.run()
        let channel = try XCTUnwrap(consumer.channels.consumer.channels.keys.first)
        try consumer.enterLane(
            LaneOpened(channel: channel, isProvider: false, permit: RandomID(), restrictions: []), on: consumerEnd)
        try provider.enterLane(
            LaneOpened(channel: channel, isProvider: true, permit: RandomID(), restrictions: restrictions),
            on: providerEnd)
        return (consumer, provider)
    }
}
