import KineticsModel
import KineticsProtocol
import KineticsSystem
import XCTest

@testable import KineticsChannel

/// Neither end of a stream can make the other keep more than a window.
final class StreamCreditTests: XCTestCase {
    private let bench = ChannelBench()
    private let item = Value.string(String(repeating: "x", count: 40_000))

    private func open(_ kind: ChannelHeader.Kind = .stream) throws -> (
        consumer: ChannelBench.App, outcome: ChannelBench.Outcome, channel: ProviderChannel, stream: OutgoingStream
    ) {
        let consumer = try bench.app("com.example.consumer")
        let provider = try bench.app("com.example.provider")
        let outcome = try consumer.call(provider, kind: kind)
        try bench.run()
        let channel = try XCTUnwrap(provider.channels.provider.channels.values.first)
        return (consumer, outcome, channel, channel.openStream(for: provider.requests[0]))
    }

    func testProviderThatIgnoresTheCreditLosesTheChannel() throws {
        let (_, outcome, channel, _) = try open()
        for count in 1...8 {
            XCTAssertNil(outcome.result, "It ended before item \(count).")
            channel.send(OutgoingMessage(.items, body: EncodedValue(try CBORWriter.encode(item))), answering: 1)
            try bench.run()
        }
        XCTAssertEqual(outcome.error?.code, .protocolViolation)
    }

    func testItemsForAPlainCallLoseTheChannel() throws {
        let (_, outcome, _, stream) = try open(.call)
        _ = try stream.offer(item)
        try bench.run()
        XCTAssertEqual(outcome.error?.code, .protocolViolation)
    }

    func testCreditForItemsThatWereNeverSentLosesTheChannel() throws {
        let (consumer, outcome, _, _) = try open()
        consumer.channels.consumer.channels.values.first?.giveCredit(StreamCredit.window + 1, for: 1)
        try bench.run()
        XCTAssertEqual(outcome.error?.code, .protocolViolation)
    }

    func testConsumerThatGivesCreditWithoutReadingFillsNoMemory() throws {
        let (consumer, _, channel, stream) = try open()
        consumer.isBusy = true
        var cost: UInt64 = 0
        while try stream.offer(item) != .mustWait, cost < 100 << 20 {
            cost += StreamCredit.cost(bytes: 40_003, hasAttachments: false)
            consumer.channels.consumer.channels.values.first?.giveCredit(cost + StreamCredit.window, for: 1)
            try bench.run()
        }
        XCTAssertNotNil(channel.end)
        XCTAssertTrue((2 * StreamCredit.window..<3 * StreamCredit.window).contains(cost), "\(cost)")
    }

    func testProgressDoesNotPileUpForAConsumerThatIsNotReading() throws {
        let (consumer, _, channel, _) = try open()
        consumer.isBusy = true
        let before = channel.end?.framesSent ?? 0
        for step in 0..<100 {
            channel.report(CallProgress(fraction: Double(step) / 100, message: ""), for: 1)
            try bench.run()
        }
        XCTAssertEqual(channel.end?.framesSent, before + 1)
        consumer.isBusy = false
        try bench.run()
        XCTAssertEqual(channel.end?.framesSent, before + 2)
    }
}
