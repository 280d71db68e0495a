import AppKinetics
import Foundation
import KineticsProtocol
import KineticsSystem
import XCTest

final class TopicTests: TopicTestCase {
    func testEverySubscriptionGetsEachEventInOrder() async throws {
        try await expectPublication(0, delivered: 0)
        let app = try await world.addConsumer("com.example.reader")
        var subscriptions: [Subscription.AsyncIterator] = []
        for reader in [app, app, try await world.open("com.example.reader"), try publisher] {
            subscriptions.append(try await reader.subscribe(testTopic).makeAsyncIterator())
        }
        var unrelated = try await app.subscribe("com.example.other").makeAsyncIterator()
        try await expectPublication(1, delivered: 3)
        // Under a sanitizer, so many would take longer than a publisher waits.
        let many = (2...(isSanitized ? 1000 : 20_000)).map(Value.integer)
        expect(try await publisher.publish(testTopic, contentsOf: many).delivered, 3)
        for var events in subscriptions {
            for number in [1] + many {
                guard try await events.next() == .published(sender: consumer, params: number) else {
                    return XCTFail("Event \(number) is wrong.")
                }
            }
        }
        try await publisher.publish("com.example.other", params: "first")
        expect(try await unrelated.next(), .published(sender: consumer, params: "first"))
    }

    func testSubscriptionToOnePublisherHearsNoOther() async throws {
        let other = try await world.addConsumer("com.example.other")
        let app = try await world.addConsumer("com.example.reader")
        var events = try await app.subscribe(testTopic, from: consumer).makeAsyncIterator()
        try await expectPublication(1, delivered: 0, by: other)
        var all = try await app.subscribe(testTopic).makeAsyncIterator()
        try await expectPublication(2, delivered: 1, by: other)
        try await expectPublication(3, delivered: 1)
        expect(try await events.next(), .published(sender: consumer, params: 3))
        expect(try await all.next(), .published(sender: "com.example.other", params: 2))
        await expectError(.applicationNotFound, saying: "Did you mean \(consumer)") {
            try await app.subscribe(testTopic, from: "com.example.consumr")
        }
    }

    func testLeavingTheLoopUnsubscribesAndFreesTheChannel() async throws {
        let events = try await world.addConsumer("com.example.reader").subscribe(testTopic)
        try await expectPublication(1, delivered: 1)
        for try await _ in events { break }
        try await eventually("it has unsubscribed") { try await world.status().topics?.isEmpty == true }
        try await expectPublication(2, delivered: 0)
        try await eventually("the channel is closed") { try await world.status().apps.allSatisfy { $0.channels == 0 } }
    }

    func testCloseEndsASubscriptionAfterItsEventsAndAWipeThrows() async throws {
        let app = try await world.addConsumer("com.example.reader")
        var events = try await app.subscribe(testTopic).makeAsyncIterator()
        var wiped = try await world.open("com.example.reader").subscribe(testTopic).makeAsyncIterator()
        try await expectPublication(1, delivered: 2)
        await app.close()
        expect(try await events.next(), .published(sender: consumer, params: 1))
        expect(try await events.next(), nil)
        _ = try await wiped.next()
        try world.cli("app", "wipe", "com.example.reader", "--yes")
        await expectError(.wiped) { try await wiped.next() }
    }

    func testBadEventIsRefusedAndNoneOfItsBatchIsPublished() async throws {
        var events = try await world.addConsumer("com.example.reader").subscribe(testTopic).makeAsyncIterator()
        let app = try publisher
        await expectError(.invalidArgument, saying: "is not a topic") { try await app.publish("two words") }
        await expectError(.limitExceeded) {
            try await app.publish(testTopic, contentsOf: [1, .bytes(Data(count: Limits.parameterBytes))])
        }
        let definition =
            #"{"service-id": "a.b", "version": "1", "topics": {"\#(testTopic)": {"parameters": {"type": "UInt8Array"}}}}"#
        try world.cli("service", "add", "-", input: definition)
        try await eventually("it is in force") { app.definitions.topics[testTopic] != nil }
        await expectError(.invalidParams, saying: "must be of type UInt8Array") {
            try await app.publish(testTopic, params: 2)
        }
        let large = Value.bytes(Data(count: Limits.parameterBytes - 5))
        try await expectPublication(large, delivered: 1)
        expect(try await events.next() == .published(sender: consumer, params: large), true)
    }

    func testBrokerSeesNoEvent() async throws {
        try world.addApp("com.example.reader")
        let tap = try Tap(world: world)
        defer { tap.close() }
        var events = try await world.open("com.example.reader", home: tap.home).subscribe(testTopic).makeAsyncIterator()
        try await expectPublication("a very secret event", delivered: 1)
        expect(try await events.next(), .published(sender: consumer, params: "a very secret event"))
        let recording = String(decoding: tap.recording.value, as: UTF8.self)
        XCTAssertTrue(recording.contains("publish"))
        XCTAssertFalse(recording.contains("a very secret event"))
    }

    func testTooManySubscriptionsAreRefused() async throws {
        let app = try await world.addConsumer("com.example.reader")
        var kept: [Subscription] = []
        for number in 0..<Limits.topicsPerApp { kept.append(try await app.subscribe("topic.\(number)")) }
        await expectError(.limitExceeded, saying: "256 topics") { try await app.subscribe(testTopic) }
        for _ in 1..<Limits.subscribersPerApp {
            kept.append(try await world.open("com.example.reader").subscribe(testTopic))
        }
        await expectError(.limitExceeded, saying: "64 subscribing") {
            try await world.open("com.example.reader").subscribe(testTopic)
        }
        try await expectPublication(1, delivered: Limits.subscribersPerApp - 1)
        withExtendedLifetime(kept) {}
    }

    // MARK: Policy

    func testRuleCoversBothPublishingAndSubscribing() async throws {
        let spy = try await world.addConsumer("com.example.spy")
        var spied = try await spy.subscribe(testTopic).makeAsyncIterator()
        var events = try await world.addConsumer("com.example.reader").subscribe(testTopic).makeAsyncIterator()
        try await expectPublication(1, delivered: 2)
        try world.cli("policy", "set", "accessRules", #"[{"service": "\#(testTopic)", "deny": ["com.example.spy"]}]"#)
        try await expectPublication(2, delivered: 1)
        await expectError(.notAllowed, saying: "com.example.spy publish on") { try await spy.publish(testTopic) }
        await expectError(.notAllowed, saying: "com.example.spy subscribe to") { try await spy.subscribe(testTopic) }

        let rule = #"[{"service": "\#(testTopic)", "methods": ["publish"], "allow": ["\#(consumer)"]}]"#
        try world.cli("policy", "set", "accessRules", rule)
        await expectError(.notAllowed) { try await spy.publish(testTopic) }
        try await expectPublication(3, delivered: 2)
        for number: Value in [1, 3] { expect(try await spied.next(), .published(sender: consumer, params: number)) }
        for number: Value in [1, 2, 3] { expect(try await events.next(), .published(sender: consumer, params: number)) }

        try world.cli("policy", "set", "disabled", #"[{"service": "\#(testTopic)"}]"#)
        await expectError(.serviceDisabled) { try await publisher.publish(testTopic) }
    }

    func testPublisherThatIgnoresTheBrokersListGetsNothingThrough() async throws {
        var events = try await world.addConsumer("com.example.reader").subscribe(testTopic).makeAsyncIterator()
        let session = try publisher.session
        let subscribers = try await session.broker.request(FetchSubscribers(topic: testTopic))
        try await expectPublication(1, delivered: 1)
        try world.cli("policy", "set", "accessRules", #"[{"service": "*", "deny": ["\#(consumer)"]}]"#)
        // The first goes on the open channel, and the second needs a new one.
        for app in [try publisher, try await world.open(consumer)] {
            expect(try await app.publishRegardless(2, to: subscribers), Publication(delivered: 0, givenUp: 1))
        }
        try await expectPublication(3, delivered: 1, by: world.addConsumer("com.example.other"))
        expect(try await events.next(), .published(sender: consumer, params: 1))
        expect(try await events.next(), .published(sender: "com.example.other", params: 3))
    }

    func testRuleAboutATopicDrawsAWarningOnlyForANearMiss() throws {
        try world.cli(
            "service", "add", "-", input: #"{"service-id": "a.b", "version": "1", "topics": {"\#(testTopic)": {}}}"#)
        func warnings(_ scope: String) throws -> String {
            try world.cli("policy", "set", "accessRules", #"[{\#(scope), "deny": ["*"]}]"#).errors
        }
        expect(try warnings(#""service": "\#(testTopic)""#), "")
        expect(try warnings(#""service": "org.elsewhere", "methods": ["publish"]"#), "")
        assertContains(try warnings(#""service": "com.example.nevs", "methods": ["subscribe"]"#), testTopic)
        assertContains(try warnings(#""service": "com.example.nevs""#), testTopic)
    }

    func testEventsStayAmongOneUsersApps() async throws {
        try world.addApp("com.example.foreign", user: "other@example.com")
        let events = try await world.open("com.example.foreign").subscribe(testTopic)
        try await expectPublication(1, delivered: 0)
        withExtendedLifetime(events) {}
    }
}
