import AppKinetics
import Foundation
import KineticsProtocol
import KineticsSystem
import XCTest

/// Whatever happens to brokers and subscribers, each event arrives or is counted.
final class TopicResilienceTests: TopicTestCase {
    private func padded(_ number: Int) -> Value { [.integer(Int64(number)), .bytes(Data(count: 10_000))] }

    func testEventPublishedStraightAfterARestartWaitsForItsSubscriber() async throws {
        try world.addProvider()
        var heard = try await listen()
        for round: Int64 in 0..<4 {
            try world.restartBroker(round.isMultiple(of: 2) ? SIGKILL : SIGTERM)
            // A new process reaches the broker before one that has lost it tries again.
            try await expectPublication(.integer(round), delivered: 1, by: round < 2 ? world.open(consumer) : nil)
            expect(try await heard.next()?.params, event(.integer(round)))
        }
    }

    func testSubscriberThatDiedWithTheBrokerIsForgotten() async throws {
        let process = try world.addProvider()
        let heard = try await listen()
        try world.stopBroker(SIGKILL)
        _ = try process.finish(after: SIGKILL)
        try world.startBroker()
        try await expectPublication(1, delivered: 0)
        expect(try Files.list(world.home.volatileFolder() + "/subscribers"), [])
        withExtendedLifetime(heard) {}
    }

    func testStoppedSubscriberLosesItsOldestAndHoldsUpNobody() async throws {
        let stopped = try world.addProvider()
        var heard = try await listen()
        var events = try await world.addConsumer("com.example.reader").subscribe(testTopic).makeAsyncIterator()
        try await expectPublication(padded(0), delivered: 2)
        stopped.freeze()
        for number in 1..<500 {
            try await expectPublication(padded(number), delivered: 1, givenUp: 1)
        }
        for number in 0..<500 { expect(try await events.next(), .published(sender: consumer, params: padded(number))) }

        stopped.signal(SIGCONT)
        for number in 0...1 { expect(try await heard.next()?.params, event(padded(number))) }
        let report = try await heard.next()?.params
        let dropped = Int(try XCTUnwrap(report?["dropped"]?.integer))
        XCTAssertEqual(498 - dropped, Limits.backlogBytes / 10_072)
        for number in 2 + dropped..<500 { expect(try await heard.next()?.params, event(padded(number))) }
    }

    func testStoppedSubscriberLearnsWhatPublishersThatHaveGoneGaveUpOn() async throws {
        let stopped = try world.addProvider()
        var heard = try await listen()
        stopped.freeze()
        for round in 0..<4 {
            if round >= 2 { try world.restartBroker() }
            let passing = try await world.open(consumer)
            expect(try await passing.publish(testTopic, contentsOf: [1, 2]), Publication(delivered: 0, givenUp: 1))
            await passing.close()
        }
        stopped.signal(SIGCONT)
        try await expectPublication("after", delivered: 1)
        var dropped: Int64 = 0
        while let line = try await heard.next()?.params, line != event("after") {
            dropped += line["dropped"]?.integer ?? 0
        }
        XCTAssertEqual(dropped, 8)
    }

    func testReaderThatFallsBehindLosesItsOldestAndIsToldHowMany() async throws {
        var events = try await world.addConsumer("com.example.reader").subscribe(testTopic).makeAsyncIterator()
        expect(try await publisher.publish(testTopic, contentsOf: (0..<2000).map(padded)).delivered, 1)
        guard case .dropped(let count) = try await events.next() else { return XCTFail("Nothing was dropped.") }
        XCTAssertEqual((2000 - count) / 10, Limits.unreadEventBytes / 101_680)
        for number in count..<2000 {
            expect(try await events.next(), .published(sender: consumer, params: padded(number)))
        }
    }

    // MARK: Registered subscribers

    private func register(_ topics: [String] = [testTopic]) async throws {
        try world.addApp(provider, "--exec", World.program("test-app"), "--provides", testService)
        let link = try await BrokerLink.administer(world.home, on: EventLoop.shared())
        defer { link.close() }
        var request = RegisterApp(bundleID: provider)
        request.topics = topics
        try await link.request(request)
    }

    func testRegisteredAppIsLaunchedAndHoldsEventsUntilItSubscribes() async throws {
        try await register()
        try await expectPublication(1, delivered: 1)
        try await expectPublication(2, delivered: 1)
        expect(try await world.pids(of: provider).count, 1)
        var heard = try await listen()
        try await expectPublication(3, delivered: 1)
        for number: Value in [1, 2, 3] { expect(try await heard.next()?.params, event(number)) }
    }

    func testSubscriptionToOnePublisherLeavesTheHeldEventsOfOthers() async throws {
        try await register()
        let app = try await world.open(provider)
        try await app.provide(testService) { _ in nil }
        let other = try await world.addConsumer("com.example.other")
        try await expectPublication(1, delivered: 1, by: other)
        try await expectPublication(2, delivered: 1)
        var first = try await app.subscribe(testTopic, from: consumer).makeAsyncIterator()
        try await expectPublication(3, delivered: 1, by: other)
        var second = try await app.subscribe(testTopic, from: other.bundleID).makeAsyncIterator()
        expect(try await first.next(), .published(sender: consumer, params: 2))
        for number: Value in [1, 3] {
            expect(try await second.next(), .published(sender: other.bundleID, params: number))
        }
    }

    func testWhatEarlierProcessesMissedComesBeforeTheHeldEvents() async throws {
        try await register()
        try await world.open(provider).leaveForNextProcess(missed: 2, of: testTopic)
        let app = try await world.open(provider)
        try await app.provide(testService) { _ in nil }
        try await expectPublication(3, delivered: 1)
        var events = try await app.subscribe(testTopic).makeAsyncIterator()
        expect(try await events.next(), .dropped(count: 2))
        expect(try await events.next(), .published(sender: consumer, params: 3))
    }

    func testProgramIsLaunchedByBackgroundAuthorizeWithoutAPrompt() async throws {
        try await register()
        try world.cli("policy", "set", "requirePassword", "true")
        try world.cli("unlock")
        let definition = """
            <AppPolicyDefinition><pview><pe ref="a"/></pview><setting name="a"><text>
            <key>GD_SDK_Security_AllowBackgroundAuthorize</key><value>30</value></text></setting></AppPolicyDefinition>
            """
        try world.cli("app-policy", "define", provider, "-", input: definition)
        try world.cli("permission", "sign", provider, "background-authorize", "--embed")
        try world.cli("files", "--as", provider, "ls")
        try world.cli("lock")
        try world.forgetPrompts()
        try await expectPublication(1, delivered: 1)
        var heard = try await listen(through: publisher)
        expect(try await heard.next()?.params, event(1))
        XCTAssertEqual(world.prompts, [])
        expect(try await world.status().locked, true)
    }

    func testLockedHomeRaisesNoPromptAndTheAppLearnsWhatItMissed() async throws {
        try await register()
        try world.cli("policy", "set", "requirePassword", "true")
        try world.cli("unlock")
        try world.cli("lock")
        try world.forgetPrompts()
        try await expectPublication(1, delivered: 0, givenUp: 1)
        try await expectPublication(2, delivered: 0, givenUp: 1)
        XCTAssertEqual(world.prompts, [])
        // The broker has read the publisher's counts once it has answered something later.
        try await publisher.publish("com.example.other")
        try world.restartBroker()
        try world.cli("unlock")
        var heard = try await listen()
        expect(try await heard.next()?.params, ["dropped": 2])
    }
}
