import KineticsProtocol
import KineticsSystem
import KineticsTransport
import XCTest

@testable import AppKinetics

/// What the broker holds for an app stays within that app's limit, over however many connections it comes.
final class BufferLimitTests: ProductTestCase {
    override func setUp() async throws {
        try await super.setUp()
        try world.startBroker()
    }

    func testLookUpsThatWaitAreRefusedOnceEarlierAnswersHavePiledUp() async throws {
        let answerBytes = 3 << 20
        let administrator = try await BrokerLink.administer(world.home, on: EventLoop.shared())
        defer { administrator.close() }
        let title = Value.string(String(repeating: "x", count: answerBytes))
        try await administrator.request(
            AddDefinition(document: ["service-id": "a.large", "version": "1", "title": title, "methods": ["m": [:]]]))
        let links = try await world.attachAsAgent(times: 12)
        defer { for link in links { link.close() } }

        // Every request is taken in before the first is answered, and no answer is read.
        for link in links { link.state.withLock { $0.stream.pause() } }
        let answers = try world.whileBrokerIsFrozen { try links.map { try $0.sendNow(FetchDefinitions()) } }
        for link in links {
            try LineReader.awaitReadable([link.state.withLock { $0.stream.socket }], what: "an answer or a refusal")
        }
        let queued = try await world.status().apps.reduce(0) { $0 + $1.queuedBytes }
        XCTAssertLessThanOrEqual(queued, 2 * Limits.bufferedBytesPerApp + answerBytes)

        for link in links { link.state.withLock { $0.stream.resume() } }
        let refused = await countRefusedAsOverLimit(answers)
        XCTAssertTrue((1..<links.count).contains(refused), "\(refused) were refused.")
    }

    func testUnfinishedFrameDoesNotKeepTheInputThatWasHeldBeforeIt() async throws {
        let links = try await world.attachAsAgent(times: 100)
        defer { for link in links { link.close() } }
        let pid = try XCTUnwrap(world.broker).pid
        let before = try memory("RssAnon", of: pid)
        let frames = BrokerLink.padding + [Array(BrokerLink.padding[0].prefix(64))]
        for link in links {
            let answer = try world.whileBrokerIsFrozen { try link.sendNow(FetchDefinitions(), followedBy: frames) }
            _ = try await answer.value
        }
        let sent = links.count * frames.joined().count
        assertPeak(try memory("RssAnon", of: pid) - before, isUnder: sent / 2)
    }
}
