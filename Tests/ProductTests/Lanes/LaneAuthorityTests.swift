import Foundation
import KineticsProtocol
import KineticsSystem
import XCTest

@testable import AppKinetics

/// Whatever the broker would have acted on binds the very next request, although a lane passes it by.
final class LaneAuthorityTests: CallingTestCase {
    private let denyDescribe: String =
        #"[{"service": "com.example.*", "methods": ["describe"], "deny": ["\#(consumer)"]}]"#

    func testChangeOfPolicyBindsTheNextRequest() async throws {
        try await assertCutsLane("policy", "set", "accessRules", denyDescribe)
        await expectError(.notAllowed, delivered: .no, saying: consumer) { try await app.ask("describe") }
        try await assertCutsLane("policy", "set", "accessRules", "[]")
        try await app.ask("describe")
    }

    func testLockBindsTheNextRequest() async throws {
        let app = try app
        try world.cli("policy", "set", "requirePassword", "true")
        try world.cli("unlock")
        try await assertCutsLane("lock")
        // A request for the foreground is the only kind that a lock stops, and no lane carries one.
        try await world.earnLane(for: app)
        await expectError(.locked, delivered: .no) {
            try await app.session.calls.call(
                .init(purpose: .service, address: provider),
                app.session.calls.route(service: testService, version: "1", method: "echo"),
                MessageBody(params: .null, foreground: .receiver), timeout: patience)
        }
    }

    func testBlockBindsTheNextRequest() async throws {
        let app = try app
        try await assertCutsLane("app", "block", provider)
        try await world.earnLane(for: app)
        await expectError(.blocked, delivered: .no) {
            try await app.call(provider, service: testService, method: "echo", foreground: .receiver)
        }
    }

    func testWipeOfTheConsumerBindsTheNextRequest() async throws {
        try await assertCutsLane("app", "wipe", consumer, "--yes")
        await expectError(.wiped) { try await app.ask("record", 1) }
        expect(try await world.addConsumer("com.example.other").ask("recorded").params, [])
    }

    func testRemovalOfTheProviderBindsTheNextRequest() async throws {
        try await assertCutsLane("app", "remove", provider)
        try await eventually("the channel is over") {
            try app.session.calls.consumer.withLock { $0.channels.isEmpty }
        }
        await expectError(.applicationNotFound, delivered: .no) { try await app.ask("echo") }
    }

    func testRuleCostsNoLaneAndIsKeptWithoutABroker() async throws {
        try world.cli("policy", "set", "accessRules", denyDescribe)
        try world.cli("policy", "set", "disabled", #"[{"service": "\#(testService)", "methods": ["record"]}]"#)
        let lane = try await world.earnLane(for: app)
        await expectError(.notAllowed, delivered: .no, saying: consumer) { try await app.ask("describe") }
        XCTAssertFalse(lane.isShutDown)
        try await eventually("the refusal is audited") {
            try world.cli("log", "--event", "refused").output.contains("describe")
        }

        try world.stopBroker(SIGKILL)
        await expectError(.methodDisabled, delivered: .no) { try await app.ask("record", 1) }
        await expectError(.notAllowed, delivered: .no) { try await app.ask("describe") }
        expect(try await app.ask("recorded").params, [])
    }

    func testConsumerThatClosesAtOnceStillHasItsRefusalAudited() async throws {
        let app = try app
        try world.cli("policy", "set", "accessRules", denyDescribe)
        try await world.earnLane(for: app)
        try process.freeze()
        await expectError(.timedOut) { try await app.ask("describe", timeout: .milliseconds(50)) }
        // Without its link, it cannot repeat the request through the relay as it closes.
        app.session.broker.connection.withLock { $0.link }?.close()
        try await eventually("the channel is over") { try await world.lanes(of: provider) == 0 }
        try process.signal(SIGCONT)
        try await eventually("the refusal is audited") {
            try world.cli("log", "--event", "refused").output.contains("describe")
        }
    }

    func testConsumerThatKeepsTryingRefusedRoutesGoesBackToTheRelay() async throws {
        try world.cli("policy", "set", "accessRules", denyDescribe)
        let lane = try await world.earnLane(for: app)
        for _ in 0..<20 {
            await expectError(.notAllowed, delivered: .no) { try await app.ask("describe") }
            try await app.ask("echo")
        }
        XCTAssertTrue(lane.isShutDown)
    }

    func testNewBrokerBindsALaneWhoseAppsHaveNotReachedIt() async throws {
        // Both apps connect through a link, without which they cannot find the next broker.
        let side = try Home(root: world.folder + "/side")
        try Files.makeFolder(Path.parent(of: side.adminSocket))
        symlink(world.home.data, side.data)
        symlink(world.home.run + "/private", side.run + "/private")
        symlink(world.home.run + "/app", side.run + "/app")
        symlink(world.home.adminSocket, side.adminSocket)
        try world.addApp("com.example.callee")
        let callee = try await world.open("com.example.callee", home: side)
        try await callee.provide(testService) { _ in Reply() }
        let caller = try await world.open(consumer, home: side)
        let lane = try await world.earnLane(for: caller, to: callee.bundleID)

        try Files.remove(side.adminSocket)
        try world.restartBroker()
        try world.cli("policy", "set", "accessRules", denyDescribe)
        let call = Task { try await caller.ask("describe", of: callee.bundleID) }
        try await eventually("the lane has ended") { lane.isShutDown }
        symlink(world.home.adminSocket, side.adminSocket)
        await expectError(.notAllowed, delivered: .no) { try await call.value }
    }

    func testMonitorMissesNoCallMadeAfterItStarts() async throws {
        let lane = try await world.earnLane(for: app)
        let monitor = try EventLoop.shared().withLock {
            defer { XCTAssertTrue(lane.isShutDown) }
            return try world.start(["sh", "-c", "exec appkinetics monitor --json 2>&1"])
                .awaitLine("appkinetics: Monitoring. Press Ctrl-C to stop.")
        }
        let methods = (0..<3 * Limits.requestsBeforeLane).map { "method\($0)" }
        for method in methods { await expectError(.methodNotFound) { try await app.ask(method) } }
        let shown = try methods.map { _ in
            try JSONReader.read(Array(monitor.readLine().utf8), source: "A line")["method"]?.string
        }
        XCTAssertEqual(shown, methods)

        try monitor.finish(after: SIGINT)
        try await world.earnLane(for: app)
    }

    /// Neither app runs until the command has ended, so only the broker can have cut the lane by then.
    private func assertCutsLane(_ words: String..., line: UInt = #line) async throws {
        let lane = try await world.earnLane(for: app)
        try process.freeze()
        try EventLoop.shared().withLock {
            XCTAssertFalse(lane.isShutDown, line: line)
            _ = try World.succeeded(world.attempt(words), words)
            XCTAssertTrue(lane.isShutDown, line: line)
        }
        try process.signal(SIGCONT)
    }
}
