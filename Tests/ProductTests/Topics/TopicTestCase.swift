import AppKinetics
import KineticsSystem
import XCTest

let testTopic: String = "com.example.news"

/// A broker, and a publisher in the test's own process.
class TopicTestCase: ProductTestCase {
    private var opened: Application?

    var publisher: Application { get throws { try XCTUnwrap(opened) } }

    override func setUp() async throws {
        try await super.setUp()
        try world.startBroker()
        opened = try await world.addConsumer()
    }

    override func tearDown() async throws {
        opened = nil
        try await super.tearDown()
    }

    /// Has the test app subscribe, and returns what it hears.
    func listen(through app: Application? = nil) async throws -> ReplyStream.AsyncIterator {
        let listener = if let app { app } else { try await world.open(consumer) }
        var heard = try await listener.count(.string(testTopic), method: "events").makeAsyncIterator()
        expect(try await heard.next()?.params, "subscribed")
        return heard
    }

    func event(_ params: Value, from sender: String = consumer) -> Value {
        ["sender": .string(sender), "params": params]
    }

    func expectPublication(
        _ params: Value, delivered: Int, givenUp: Int = 0, by app: Application? = nil, file: StaticString = #filePath,
        line: UInt = #line
    ) async throws {
        let outcome = try await (app ?? publisher).publish(testTopic, params: params)
        XCTAssertEqual(outcome, Publication(delivered: delivered, givenUp: givenUp), file: file, line: line)
    }
}
