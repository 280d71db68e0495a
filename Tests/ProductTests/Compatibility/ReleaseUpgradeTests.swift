import AppKinetics
import KineticsProtocol
import KineticsSystem
import XCTest

/// The broker of release 0.1.0 gives way to this one, under running programs of both.
final class ReleaseUpgradeTests: ReleaseTestCase {
    func testCallsInFlightOutlastAnOldBrokerThatIsStopped() async throws { try await upgrade(after: SIGTERM) }

    func testCallsInFlightOutlastAnOldBrokerThatIsKilled() async throws { try await upgrade(after: SIGKILL) }

    private func upgrade(after signal: Int32) async throws {
        let oldBroker = try await startBroker(.old)
        var processes: [Release: RunningProcess] = [:]
        for release in Release.allCases {
            try addTestApp(release)
            processes[release] = try startTestApp(release)
        }
        try addApp(provider, "--provides", testService, by: .old)
        try world.shell("mkfifo gate")
        try startServe(.old, handler: "echo >>runs; read line <gate; cat")
        let driver = try await world.addConsumer()
        let contents = Data(randomBytes(300_000))
        let file = try await driver.files.attachment(named: "plan", contents: contents)
        try world.forgetPrompts()

        // These have reached their handlers when the broker goes.
        var calls: [Task<Reply, any Error>] = []
        for caller in Release.allCases {
            for callee in Release.allCases {
                let tag = Value.integer(Int64(calls.count))
                calls.append(Task { try await driver.have(caller, call: callee.app, "wait", tag, attaching: [file]) })
                try processes[callee]?.awaitLine("started \(tag)")
            }
        }
        let command = try world.start([
            Release.old.program("appkinetics"), "call", "--as", consumer, "--to", provider, testService, "any", "7",
        ])
        try await eventually("the script's handler runs") { Files.exists(world.folder + "/runs") }

        try oldBroker.finish(after: signal)
        // These requests, and the script's reply, are made while there is no broker.
        for callee in Release.allCases {
            let tag = Value.integer(Int64(calls.count))
            calls.append(Task { try await driver.ask("wait", tag, attaching: [file], of: callee.app) })
        }
        try world.shell("echo >gate")
        try await startBroker(.new)

        for release in Release.allCases { try await driver.ask("release", of: release.app) }
        for (tag, call) in calls.enumerated() {
            expect(try await call.value.params, .integer(Int64(tag)))
            expect(try await call.value.contentsByName, ["plan": contents])
        }
        expect(try await driver.ask("recorded", of: Release.old.app).params, [0, 2, 4])
        expect(try await driver.ask("recorded", of: Release.new.app).params, [1, 3, 5])
        XCTAssertEqual(try command.finish().output, "7\n")
        XCTAssertEqual(try world.read("runs").count, 1)

        for release in Release.allCases {
            expect(try await world.pids(of: release.app), [try XCTUnwrap(processes[release]).pid])
            try startTestApp(release)
        }
        XCTAssertEqual(world.prompts, [])
        try await assertOnlyAgent(isOf: .old)
    }
}
