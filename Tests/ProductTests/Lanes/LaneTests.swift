import Foundation
import KineticsChannel
import KineticsProtocol
import KineticsSystem
import XCTest

@testable import AppKinetics

/// How a channel earns a lane, keeps it without a broker, and gives it up.
final class LaneTests: CallingTestCase {
    func testOnlyABusyChannelGetsALane() async throws {
        for _ in 1..<Limits.requestsBeforeLane { try await app.ask("echo") }
        expect(try await world.lanes(of: consumer), 0)
        try await app.ask("echo")
        expect(try await world.lanes(of: consumer), 1)
        expect(try await world.lanes(of: provider), 1)
        assertContains(try world.cli("status").output, "LANES")
    }

    func testCallsOnALaneCompleteWhileTheBrokerIsDead() async throws {
        let bulk = Value.bytes(Data(randomBytes(1 << 20)))
        for signal in [SIGKILL, SIGTERM] {
            let lane = try await world.earnLane(for: app)
            let waiting = try startWaitingCall(Int64(signal))
            try world.stopBroker(signal)
            for number in 0..<100 {
                expect(try await app.ask("echo", .integer(Int64(number))).params, .integer(Int64(number)))
            }
            expect(try await app.ask("echo", bulk).params, bulk)
            try await app.ask("release")
            expect(try await waiting.value, .integer(Int64(signal)))

            try world.startBroker()
            try await eventually("the old lane is given up") { lane.isShutDown }
            expect(try await app.ask("echo", bulk).params, bulk)
        }
    }

    func testLaneOutlastsTheWaitForABrokerAndLosesNothingWhenOneComes() async throws {
        let app = try app
        let file = try await app.files.attachment(named: "file", contents: Data())
        try await world.earnLane(for: app)
        try world.stopBroker(SIGKILL)
        let connection = app.session.broker.connection
        try await eventually("the app has lost the broker") { connection.withLock { $0.link == nil } }
        // This is what the connector does after 15 s, and again after each later attempt.
        let giveUp = { connection.withLock { $0.beginOutage(because: AppKineticsError(.brokerUnavailable, "None.")) } }
        giveUp()
        expect(try await app.ask("echo", 1).params, 1)
        await expectError(.brokerUnavailable, delivered: .no) { try await app.ask("echo", of: "com.example.other") }
        await expectError(.brokerUnavailable, delivered: .no) { try await app.ask("echo", attaching: [file]) }
        await expectError(.brokerUnavailable, delivered: .no) {
            try await app.call(provider, service: testService, method: "echo", foreground: .receiver)
        }

        let waiting = try startWaitingCall()
        try world.startBroker()
        giveUp()
        try await app.ask("release")
        expect(try await waiting.value, 1)
    }

    func testMessagesWithAttachmentsTakeTheRelayAndKeepTheirPlace() async throws {
        let app = try app
        let lane = try await world.earnLane(for: app)
        let file = try await app.files.attachment(named: "file", contents: Data("contents".utf8))
        for number: Int64 in 0..<200 {
            try await app.send(
                provider, service: testService, method: "record", params: .integer(number),
                attachments: number % 70 == 0 ? [file] : [])
        }
        XCTAssertTrue(lane.isShutDown)
        expect(try await app.ask("recorded").params, .array((0..<200).map { .integer($0) }))

        // Here only the reply has one.
        try await app.ask("keep", attaching: [file])
        try await world.earnLane(for: app)
        expect(try await app.ask("fetch", "file").attachments[0].data(), Data("contents".utf8))
        expect(try await world.lanes(of: consumer), 0)
    }

    func testSendsAroundTheOfferOfALaneArriveAlthoughTheirSenderNeverTakesIt() async throws {
        let app = try app
        try await app.ask("echo")
        let route = try Route(service: testService, version: "1", method: "record").bytes
        let count = Int64(Limits.requestsBeforeLane + 8)
        try app.session.calls.consumer.withLock { calls in
            for number in 0..<count {
                let message = try MessageBody(params: .integer(number)).message(.send, route: route)
                calls.start(
                    PendingCall(message, to: .init(purpose: .service, address: provider), timeout: nil), for: Nobody())
            }
            app.session.end(because: AppKineticsError(.cancelled, "It has exited."))
        }
        let other = try await world.addConsumer("com.example.other")
        try await eventually("all have arrived") {
            try await other.ask("recorded").params == .array((0..<count).map { .integer($0) })
        }
    }

    func testTasksThatCallWithoutPauseShareTheirThreads() async throws {
        let app = try app
        try await world.earnLane(for: app)
        // There are more of them than threads, and none stops before all have begun.
        let tasks = 4 * ProcessInfo.processInfo.activeProcessorCount
        let begun = Guarded(0)
        try await withThrowingDiscardingTaskGroup { group in
            for number in 0..<Int64(tasks) {
                group.addTask {
                    begun.withLock { $0 += 1 }
                    repeat {
                        expect(try await app.ask("echo", .integer(number)).params, .integer(number))
                    } while begun.value < tasks
                }
            }
        }
    }

    func testDeletedPermitIsIssuedAgain() async throws {
        let folder = Path.parent(of: world.home.appSocket)
        let permit = try folder + "/" + XCTUnwrap(Files.list(folder).first { $0.hasPrefix("permit-") })
        try Files.remove(permit)
        try await eventually("it is back") { Files.exists(permit) }
        try await world.earnLane(for: app)
        try world.stopBroker(SIGKILL)
        expect(try await app.ask("echo", 1).params, 1)
    }

    func testProviderThatExitsOnALaneFailsItsCallAndIsLaunchedAgain() async throws {
        try await world.earnLane(for: app)
        await expectError(.providerExited) { try await app.ask("exit") }
        expect(try await app.ask("echo", 1).params, 1)
    }

    func testStatusShowsWhatAStoppedProviderHasNotReadFromItsLane() async throws {
        let app = try app
        try await world.earnLane(for: app)
        try process.freeze()
        let call = Task { try await app.ask("echo", .bytes(Data(count: 100_000))) }
        try await eventually("the request is shown") {
            try await world.status().apps.contains { $0.bundleID == provider && $0.unreadBytes >= 100_000 }
        }
        try process.signal(SIGCONT)
        _ = try await call.value
    }

    func testPeerThatOffersNoLanesStaysOnTheRelay() async throws {
        try world.addApp("com.example.plain")
        let plain = try await world.open("com.example.plain", features: [])
        try await plain.provide(testService) { Reply(params: $0.params) }
        for _ in 0..<2 * Limits.requestsBeforeLane {
            try await plain.ask("echo")
            try await app.ask("echo", of: "com.example.plain")
        }
        expect(try await world.status().apps.compactMap(\.lanes).max(), 0)
    }

    func testOneAppGetsOnlyItsShareOfLanesAndGivesThemBack() async throws {
        let app = try app
        try await app.ask("echo")
        let descriptors = try await world.status().descriptors
        var twins: [Application] = []
        for _ in 0...Limits.lanesPerConsumer {
            let twin = try await world.open(consumer)
            for _ in 0...Limits.requestsBeforeLane { try await twin.ask("echo") }
            twins.append(twin)
        }
        expect(try await world.lanes(of: consumer), Limits.lanesPerConsumer)
        let other = try await world.addConsumer("com.example.other")
        try await world.earnLane(for: other)

        for twin in twins + [other] { await twin.close() }
        try await eventually("the broker has closed them") { try await world.status().descriptors <= descriptors }
        try await world.earnLane(for: app)
    }
}

private struct Nobody: Caller {
    func wasDelivered() {}
    func ended(with outcome: Result<Answer, any Error>) {}
}
