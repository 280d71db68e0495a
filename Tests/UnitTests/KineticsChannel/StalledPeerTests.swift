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
        assertContains(stalled.compactMap(\.error).first?.message ?? "", "did not come for 20 s")
    }

    func testRetiredProviderWaitsForABusyConsumerUntilThatIsStopped() throws {
        let busy = try bench.app("test.busy")
        let stoppedLater = try bench.app("test.stopped")
        let provider = try bench.app("test.provider")
        let call = try busy.call(provider)
        _ = try stoppedLater.call(provider)
        try bench.run()
        busy.isBusy = true
        stoppedLater.isBusy = true
        provider.channels.provider.retire()
        provider.answerAll(with: [UInt8](repeating: 1, count: 2 * Limits.windowBytes))
        try bench.run(for: Limits.call * 2)
        busy.isBusy = false
        try bench.run()
        XCTAssertEqual(call.reply?.count, 2 * Limits.windowBytes)
        XCTAssertFalse(provider.channels.provider.isSettled)

        stoppedLater.isStopped = true
        try bench.run(for: Limits.stalledPeer)
        XCTAssertTrue(provider.channels.provider.isSettled)
    }

    /// Two busy apps hold all of the provider's room, and a third waits to send one attachment.
    private func exhaustRoom(of provider: ChannelBench.App) throws -> [ChannelBench.App] {
        let holders = [try bench.app("test.first"), try bench.app("test.second")]
        for holder in holders { _ = try holder.call(provider) }
        try bench.run()
        for holder in holders {
            holder.isBusy = true
            _ = try holder.call(provider, files: Limits.attachmentsPerMessage)
        }
        try bench.run()
        _ = try bench.app("test.third").call(provider, files: 1)
        try bench.run()
        return holders
    }

    func testRunningSendersKeepTheirRoomForAsLongAsACall() throws {
        let provider = try bench.app("test.provider")
        _ = try exhaustRoom(of: provider)
        try bench.run(for: Limits.call - .seconds(1))
        XCTAssertEqual(provider.channels.provider.channels.count, 3)
        try bench.run(for: .seconds(1))
        XCTAssertEqual(provider.requests.last?.descriptors.count, 1)
    }

    func testTimeWithoutABrokerDoesNotCountAgainstASender() throws {
        let provider = try bench.app("test.provider")
        for holder in try exhaustRoom(of: provider) { holder.isStopped = true }
        try provider.loseBroker(for: Limits.stalledPeer - .seconds(1))
        try bench.run(for: Limits.stalledPeer - .seconds(1))
        XCTAssertEqual(provider.channels.provider.channels.count, 3)
        try bench.run(for: .seconds(2))
        XCTAssertEqual(provider.requests.last?.descriptors.count, 1)
    }

    func testTimeWithoutCreditDoesNotCountAgainstASender() throws {
        let provider = try bench.app("test.provider")
        let holders = [try bench.app("test.first"), try bench.app("test.second")]
        for holder in holders {
            for _ in 0...Limits.unansweredCalls { _ = try holder.call(provider) }
        }
        try bench.run()
        for holder in holders {
            holder.isStopped = true
            _ = try holder.call(provider, files: Limits.attachmentsPerMessage)
        }
        try bench.run()
        _ = try bench.app("test.third").call(provider, files: 1)
        try bench.run(for: Limits.stalledPeer - .seconds(1))
        provider.answerAll(with: [])
        try bench.run(for: Limits.stalledPeer - .seconds(1))
        XCTAssertEqual(provider.channels.provider.channels.count, 3)
        try bench.run(for: .seconds(2))
        XCTAssertEqual(provider.requests.last?.descriptors.count, 1)
    }

    func testSendOutlivesItsSenderButNotItsProvider() throws {
        let sender = try bench.app("test.sender")
        let provider = try bench.app("test.provider")
        let closed = AppKineticsError(.cancelled, "Closed.")
        try sender.send(to: provider)
        try bench.run()
        weak var channel: ProviderChannel?
        channel = provider.channels.provider.channels.values.first
        sender.channels.stop(because: closed)
        try bench.run()
        XCTAssertEqual(provider.channels.provider.channels.count, 0)
        XCTAssertEqual(provider.cancellations, 0)

        provider.channels.stop(because: closed)
        XCTAssertEqual(provider.cancellations, 1)
        provider.answerAll(with: [])
        XCTAssertNil(channel)
    }
}
