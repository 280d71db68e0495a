import AppKinetics
import KineticsSystem
import XCTest

/// Fault 13: however a provider or the broker goes away, each call ends once, and says truly whether it arrived.
final class CallEndingTests: CallingTestCase {
    func testProviderExitsBeforeReading() async throws {
        let app = try app
        try await app.ask("echo")
        try process.freeze()
        let call = Task { try await app.ask("echo", .bytes(Data(count: 10_000))) }
        try await eventually("the request has left") {
            try await world.status().apps.contains { $0.unreadBytes > 10_000 }
        }
        try process.finish(after: SIGKILL)
        await expectError(.providerExited, delivered: .unknown) { try await call.value }
    }

    func testProviderExitsWhileALongRequestIsOnItsWay() async throws {
        let app = try app
        try await app.ask("echo")
        try process.freeze()
        let call = Task { try await app.ask("echo", .bytes(Data(count: 4 << 20))) }
        try await eventually("the window is full") { try await world.status().apps.contains(where: \.queueFull) }
        try process.finish(after: SIGKILL)
        await expectError(.providerExited, delivered: .no) { try await call.value }
    }

    func testProviderExitsAfterReading() async throws {
        let call = try startWaitingCall()
        try await app.ask("echo")
        try process.finish(after: SIGKILL)
        await expectError(.providerExited, delivered: .yes, saying: provider) { try await call.value }
        // The request is not sent again, and the next call gets a new process.
        expect(try await app.ask("recorded").params, [])
    }

    func testFrozenProviderEndsCallsAtTheirDeadline() async throws {
        try await app.ask("echo")
        try process.freeze()
        await expectError(.timedOut, delivered: .unknown) { try await app.ask("echo", timeout: .milliseconds(200)) }
        try expectRefusal(
            "call", "--as", consumer, testService, "echo", "--timeout", "0.5", is: "timedOut", saying: "0.5 s")
    }

    func testFrozenBrokerEndsCallsAtTheirDeadline() async throws {
        try await app.ask("echo")
        world.broker?.freeze()
        await expectError(.timedOut, delivered: .unknown) { try await app.ask("echo", timeout: .milliseconds(200)) }
        try expectRefusal(
            "call", "--as", consumer, testService, "echo", "--timeout", "0.5", is: "timedOut", saying: "0.5 s")
    }

    func testCallsEndWhenTheBrokerStaysAwayAndWorkWhenItIsBack() async throws {
        let endless = try startWaitingCall(timeout: nil)
        try await app.ask("echo")
        try world.stopBroker()
        await expectError(.timedOut, saying: "broker is not running") {
            try await app.ask("echo", timeout: .milliseconds(200))
        }
        await expectError(.brokerUnavailable, delivered: .yes) { try await endless.value }
        try process.awaitLine("cancelled 1")
        try world.startBroker()
        try await eventually("calls work again") { (try? await app.ask("echo", 2).params) == 2 }
    }

    // Fault 8.
    func testCallsInFlightSurviveARestartAndRunOnce() async throws {
        let file = try await app.files.attachment(named: "a", contents: Data([1]))
        let calls = try (1...3).map { try startWaitingCall($0, attaching: [file]) }
        for signal in [SIGKILL, SIGTERM] { try world.restartBroker(signal) }
        try await app.ask("release")
        for (number, call) in zip(Int64(1)..., calls) { expect(try await call.value, .integer(number)) }
        expect(try await app.ask("recorded").params, [1, 2, 3])
    }

    func testProviderThatDiesWhileTheBrokerIsAwayEndsItsCalls() async throws {
        let call = try startWaitingCall()
        try world.stopBroker(SIGKILL)
        try process.finish(after: SIGKILL)
        try world.startBroker()
        await expectError(.providerExited) { try await call.value }
    }

    func testClosingProviderLosesNoRequest() async throws {
        let app = try app
        let answers = try await withThrowingTaskGroup(of: Int64.self) { group in
            for lane in Int64(0)..<8 {
                group.addTask {
                    var answered: Int64 = 0
                    for round in Int64(0)..<100 {
                        if lane == 0, round % 25 == 10 { try await app.ask("close") }
                        if try await app.ask("echo", .integer(round)).params == .integer(round) { answered += 1 }
                    }
                    return answered
                }
            }
            return try await group.reduce(0, +)
        }
        XCTAssertEqual(answers, 800)
        XCTAssertEqual(try process.finish().status, .exited(0))
    }
}
