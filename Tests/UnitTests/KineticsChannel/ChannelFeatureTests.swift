import KineticsChannel
import KineticsModel
import KineticsProtocol
import XCTest

final class ChannelFeatureTests: XCTestCase {
    private let bench = ChannelBench()
    private let feature = Feature(rawValue: "juggling")

    func testRequestForAFeatureThatThePeerLacksFailsAloneAndIsNotSent() throws {
        for offered in [nil, [Feature(rawValue: "other")]] {
            let consumer = try bench.app("test.consumer", offering: [feature])
            let provider = try bench.app("test.old", offering: offered)
            // One waits for the channel to open, and one finds it open.
            let early = try consumer.call(provider, needing: feature)
            let plain = try consumer.call(provider, body: [1])
            try bench.run()
            let late = try consumer.call(provider, needing: feature)
            provider.answerAll(with: [2])
            try bench.run()

            for refused in [early, late] {
                XCTAssertEqual(refused.error?.code, .unsupportedVersion)
                XCTAssertEqual(refused.error?.delivered, .no)
                assertContains(refused.error?.message ?? "", "test.old lacks the feature \"juggling\"")
            }
            XCTAssertEqual(plain.reply, [2])
            XCTAssertEqual(consumer.requestFramesSent, 1)
        }
    }

    func testFeatureIsCheckedAgainForTheProcessThatTakesOverAfterAGoodbye() throws {
        let consumer = try bench.app("test.consumer")
        let newer = try bench.app("test.provider", offering: [feature])
        let first = try consumer.call(newer, needing: feature)
        try bench.run()
        newer.answerAll(with: [1])

        let older = try bench.app("test.provider")
        newer.channels.provider.retire()
        let second = try consumer.call(newer, needing: feature)
        try bench.run()
        XCTAssertEqual(first.reply, [1])
        XCTAssertEqual(second.error?.code, .unsupportedVersion)
        XCTAssertEqual(newer.requests.count, 1)
        XCTAssertEqual(older.requests.count, 0)
    }
}
