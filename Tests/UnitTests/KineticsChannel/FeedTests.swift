import KineticsChannel
import KineticsModel
import KineticsProtocol
import KineticsSystem
import XCTest

/// How long a publisher waits for a subscriber, on virtual time.
final class FeedTests: XCTestCase {
    private let bench = ChannelBench()

    /// Returns the outcome, and how many milliseconds it took.
    private func publish(
        from app: ChannelBench.App, to reader: ChannelBench.App, topic: String = "a.b", isAfresh: Bool = false,
        eachMillisecond: () -> Void = {}
    )
        throws -> (outcome: Publication, milliseconds: Int)
    {
        var outcome: Publication?
        var endpoint = reader.peer.endpoint
        if isAfresh { endpoint.instance = RandomID() }
        let subscriber = Subscriber(bundleID: endpoint.bundleID, endpoint: endpoint, mayLaunch: false)
        app.channels.publisher.publish([[1]], on: try TopicAction.publish.route(for: topic), to: [subscriber]) {
            outcome = $0
        }
        for milliseconds in 1...20_000 {
            try bench.run(for: .milliseconds(1))
            eachMillisecond()
            if let outcome { return (outcome, milliseconds) }
        }
        throw AppKineticsError(.timedOut, "The publication never ended.")
    }

    private func pair() throws -> (publisher: ChannelBench.App, reader: ChannelBench.App) {
        let publisher = try bench.app("com.example.publisher")
        let reader = try bench.app("com.example.reader", offering: [.topics])
        XCTAssertEqual(try publish(from: publisher, to: reader).outcome.delivered, 1)
        return (publisher, reader)
    }

    func testStoppedSubscriberCostsOneShortWait() throws {
        let (publisher, reader) = try pair()
        reader.isStopped = true
        let waits = try (0..<3).map { _ in try publish(from: publisher, to: reader) }
        XCTAssertEqual(waits.map(\.outcome.givenUp), [1, 1, 1])
        XCTAssertEqual(waits.map(\.milliseconds), [5, 1, 1])
        reader.isStopped = false
        try bench.run()
        XCTAssertEqual(reader.requests.map(\.body.array), [[0, 1], [0, 1], [0, 1, 1]])
        XCTAssertEqual(try publish(from: publisher, to: reader).outcome.delivered, 1)
    }

    func testSilentSubscriberIsWaitedForOnce() throws {
        let (publisher, reader) = try pair()
        reader.isBusy = true
        XCTAssertEqual(try (0..<3).map { _ in try publish(from: publisher, to: reader).milliseconds }, [1005, 1, 1])
    }

    func testAppGainsNeitherTimeNorChannelsBySubscribingAfresh() throws {
        let (publisher, reader) = try pair()
        reader.isBusy = true
        let waits = try (0..<20).map { _ in try publish(from: publisher, to: reader, isAfresh: true).milliseconds }
        XCTAssertLessThan(waits.reduce(0, +), 1200)
        XCTAssertEqual(publisher.channels.consumer.channels.count, 1)
        XCTAssertEqual(bench.notices.count { $0 == EventsUndelivered.name }, 19)
        for number in 0..<300 { _ = try publish(from: publisher, to: reader, topic: "topic.\(number)", isAfresh: true) }
        XCTAssertLessThan(publisher.channels.consumer.channels.count, 130)
    }

    func testSubscriberThatRepliesLosesItsChannel() throws {
        let (publisher, reader) = try pair()
        reader.answerAll(with: [1])
        try bench.run()
        XCTAssertEqual(publisher.channels.consumer.channels.count, 0)
    }

    func testBrokerWithoutTopicsHearsNoMoreOfThem() throws {
        let (publisher, reader) = try pair()
        reader.isStopped = true
        for _ in 0..<2 { _ = try publish(from: publisher, to: reader) }
        publisher.channels.endTopics(because: Feature.topics.missingInBroker)
        try bench.run()
        XCTAssertEqual(publisher.channels.consumer.channels.count, 0)
        XCTAssertEqual(bench.notices, [])
    }

    func testSubscriberThatAlwaysAnswersLateCannotSetThePace() throws {
        let (publisher, reader) = try pair()
        reader.isBusy = true
        var clock = 0
        var waited = 0
        func tick() {
            clock += 1
            if clock.isMultiple(of: 900) { reader.readOnce() }
        }
        // The publisher has a tenth of a second of work of its own between two events.
        while clock < 100_000 {
            waited += try publish(from: publisher, to: reader, eachMillisecond: tick).milliseconds
            for _ in 0..<100 {
                try bench.run(for: .milliseconds(1))
                tick()
            }
        }
        XCTAssertLessThan(waited, 8000)
    }
}
