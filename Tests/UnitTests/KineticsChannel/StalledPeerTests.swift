import KineticsChannel
import KineticsModel
import KineticsProtocol
import XCTest

final class StalledPeerTests: XCTestCase {
    private let bench = ChannelBench()

    func testRetiredProviderWaitsForItsHandlersButNotForAStoppedConsumer() throws {
        let consumer = try bench.app("test.consumer")
        let provider = try bench.app("test.provider")
        let call = try consumer.call(provider)
        try bench.run()
        consumer.isStopped = true
        provider.channels.provider.retire()
        try bench.run(for: Limits.stalledPeer * 3)
        provider.answerAll(with: [7])
        try bench.run(for: Limits.stalledPeer / 2)
        XCTAssertFalse(provider.channels.provider.isSettled)
        try bench.run(for: Limits.stalledPeer)
        XCTAssertTrue(provider.channels.provider.isSettled)

        consumer.isStopped = false
        try bench.run()
        XCTAssertEqual(call.reply, [7])
    }

    func testRetiredProviderWaitsForASlowConsumerToTakeAllOfALongReply() throws {
        let consumer = try bench.app("test.consumer")
        let provider = try bench.app("test.provider")
        let call = try consumer.call(provider)
        try bench.run()
        consumer.isStopped = true
        provider.channels.provider.retire()
        provider.answerAll(with: [UInt8](repeating: 1, count: 6 * Limits.windowBytes))
        for _ in 0..<8 {
            try bench.run(for: Limits.stalledPeer / 2)
            consumer.readOnce()
        }
        XCTAssertEqual(call.reply?.count, 6 * Limits.windowBytes)
    }

    func testStoppedSendersKeepTheirRoomOnlyUntilAnotherNeedsIt() throws {
        let provider = try bench.app("test.provider")
        let sleepers = [try bench.app("test.first"), try bench.app("test.second")]
        for sleeper in sleepers { _ = try sleeper.call(provider) }
        try bench.run()
        let stalled = try sleepers.map { sleeper in
            sleeper.isStopped = true
            return try sleeper.call(provider, files: Limits.attachmentsPerMessage)
        }
        try bench.run(for: Limits.stalledPeer * 3)
        XCTAssertEqual(provider.channels.provider.channels.count, 2)

        _ = try bench.app("test.third").call(provider, files: 1)
        try bench.run()
        XCTAssertEqual(provider.requests.last?.descriptors.count, 0)
        try bench.run(for: Limits.stalledPeer)
        XCTAssertEqual(provider.requests.last?.descriptors.count, 1)

        for sleeper in sleepers { sleeper.isStopped = false }
        try bench.run()
        assertContains(stalled.compactMap(\.error).first?.message ?? "", "did not come for 5 s")
    }
}
