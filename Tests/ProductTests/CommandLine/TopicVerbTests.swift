import AppKinetics
import KineticsProtocol
import KineticsSystem
import XCTest

/// `publish` and `subscribe`, and what other verbs show of topics.
final class TopicVerbTests: ScriptAppTestCase {
    private let topic: String = "com.example.news"

    override func setUp() async throws {
        try await super.setUp()
        try world.addApp(provider)
    }

    private func subscribe(_ options: String...) async throws -> RunningProcess {
        let subscriber = try world.start(["appkinetics", "subscribe", "--as", consumer, topic] + options)
        try await eventually("it is ready") { subscriber.errorsSoFar == "ready\n" }
        return subscriber
    }

    private func line(_ params: String, from sender: String = provider) -> String {
        #"{"params":\#(params),"sender":"\#(sender)","topic":"\#(topic)"}"#
    }

    func testEventsReachEachSubscriberAndASignalIsNoFailure() async throws {
        XCTAssertEqual(try world.cli("publish", "--as", provider, topic).json, ["delivered": 0, "givenUp": 0])
        let all = try await subscribe()
        let choosy = try await subscribe("--from", provider)
        XCTAssertEqual(try world.cli("publish", "--as", consumer, topic).json, ["delivered": 1, "givenUp": 0])
        XCTAssertEqual(try all.readLine(), line("null", from: consumer))
        XCTAssertEqual(
            try world.cli("publish", "--as", provider, topic, "-", "--json", input: "[1, 2.0]").json,
            ["delivered": 2, "givenUp": 0])
        for (subscriber, signal) in [(all, SIGINT), (choosy, SIGTERM)] {
            let ending = try subscriber.finish(after: signal)
            XCTAssertEqual([ending.output, ending.errors], [line("[1,2.0]") + "\n", "ready\n"])
            XCTAssertEqual(ending.status, .exited(0))
        }
    }

    func testMistakesAreRefusedBeforeAnythingIsSent() throws {
        try expectRefusal("publish", "--as", provider, topic, "{", is: "invalidParams", saying: "not valid JSON")
        try expectRefusal("publish", "--as", provider, "a b", is: "invalidArgument", saying: "topic")
        try expectRefusal("subscribe", "--as", provider, "a b", is: "invalidArgument", saying: "topic")
        try expectRefusal("subscribe", "--as", provider, topic, "--from", "a b", is: "invalidArgument", saying: "a b")
        try expectRefusal(
            "app", "register", "--bundle-id", provider, "--subscribes", "a b", is: "invalidArgument", saying: "topic")
    }

    func testStoppedSubscriberIsGivenUpOn() async throws {
        try await subscribe().freeze()
        XCTAssertEqual(try world.cli("publish", "--as", provider, topic, "1").json, ["delivered": 0, "givenUp": 1])
    }

    func testSubscriberWhoseOutputIsNotReadCountsWhatItDrops() async throws {
        let subscriber = try await subscribe()
        let publisher = try await world.open(provider)
        let padding = Value.string(String(repeating: "x", count: 256 << 10))
        try await publisher.publish(topic, params: padding)
        try await awaitBlockedWrite(of: subscriber.pid)
        // Its loop is free, so it takes each event although it can print none.
        for _ in 0..<200 { try await publisher.publish(topic, params: padding) }
        expect(try await publisher.publish(topic, params: "last").delivered, 1)
        var printed = 0
        var dropped = 0
        while case let text = try subscriber.readLine(), text != line("\"last\"") {
            if let count = try JSONReader.read(Array(text.utf8), source: "A line")["dropped"]?.integer {
                dropped += Int(count)
            } else {
                printed += 1
            }
        }
        XCTAssertGreaterThan(dropped, 0)
        XCTAssertEqual(printed + dropped, 201)
    }

    func testSignalEndsASubscriberWhoseOutputIsNotRead() async throws {
        let subscriber = try await subscribe()
        try await world.open(provider).publish(topic, params: .string(String(repeating: "x", count: 256 << 10)))
        try await awaitBlockedWrite(of: subscriber.pid)
        subscriber.signal(SIGTERM)
        try LineReader.awaitReadable([subscriber.child.handle], what: "the end of the subscriber")
        XCTAssertEqual(try subscriber.finish().status, .exited(0))
    }

    func testSubscriberEndsQuietlyWhenItsReaderLeaves() async throws {
        let pipeline = try startShell("appkinetics subscribe --as \(consumer) \(topic) | head -1")
        try await eventually("it is ready") { pipeline.errorsSoFar == "ready\n" }
        try world.cli("publish", "--as", provider, topic, "1")
        let ending = try pipeline.finish()
        XCTAssertEqual([ending.output, ending.errors], [line("1") + "\n", "ready\n"])
    }

    func testRegisteredTopicsAreKeptReplacedAndShown() async throws {
        func register(_ options: String...) throws -> Value? {
            try world.attempt(["app", "register", "--json", "--bundle-id", provider] + options).json["topics"]
        }
        XCTAssertEqual(
            try register("--subscribes", "a.b", "--subscribes", topic, "--", "cat"), ["a.b", .string(topic)])
        XCTAssertEqual(try register(), ["a.b", .string(topic)])
        assertContains(try world.cli("app", "list").output, "a.b, \(topic)")
        assertContains(try world.cli("app", "show", provider).output, "a.b, \(topic)")

        _ = try await subscribe()
        XCTAssertEqual(
            try world.cli("status", "--json").json["topics"]?.array?.last,
            ["topic": .string(topic), "subscribers": [.string(consumer)], "registered": [.string(provider)]])
        assertContains(try world.cli("status").output, "\(topic)  \(consumer)  \(provider)")
        XCTAssertEqual(try register("--subscribes", ""), [])
    }

    func testMonitorTellsStreamsAndEventsFromCalls() async throws {
        try world.cli("app", "register", "--bundle-id", provider, "--provides", testService, "--", "seq", "3")
        let monitor = try startShell("exec appkinetics monitor 2>&1")
        assertContains(try monitor.readLine(), "Monitoring")
        try world.cli("publish", "--as", provider, topic)
        assertContains(try monitor.readLine(), "\(provider) -> (nobody)  \(topic) (event)")
        _ = try await subscribe()
        try world.cli("publish", "--as", provider, topic)
        assertContains(try monitor.readLine(), "\(provider) -> \(consumer)  \(topic) (event)")
        try world.shell("\(call) count --stream")
        assertContains(try monitor.readLine(), "\(testService)@1.0.0.0 count (stream)")
        try world.cli("policy", "set", "accessRules", #"[{"service": "\#(topic)", "deny": ["\#(provider)"]}]"#)
        try expectRefusal("publish", "--as", provider, topic, is: "notAllowed", saying: topic)
        assertContains(try monitor.readLine(), "refused")
    }

    func testMisspeltActionInARuleOrNeverBesideItemsIsNamed() throws {
        try world.cli("app", "register", "--bundle-id", provider, "--subscribes", topic, "--", "cat")
        let rules = #"[{"service": "\#(topic)", "methods": ["publish", "subscibe"], "deny": ["*"]}]"#
        assertContains(
            try world.cli("policy", "set", "accessRules", rules).errors,
            #"the method "subscibe" of a topic, which has only publish and subscribe. Did you mean "subscribe"?"#)
        let definition = #"{"service-id": "a.b", "version": "1", "methods": {"m": {"items": {}, "reply": "never"}}}"#
        try expectRefusal("service", "check", "-", input: definition, is: "invalidArgument", saying: "methods.m.reply")
    }
}
