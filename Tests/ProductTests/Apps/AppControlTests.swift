import AppKinetics
import KineticsSystem
import XCTest

final class AppControlTests: ProductTestCase {
    private func addTestApp(_ program: String = World.program("test-app")) async throws -> Application {
        try world.startBroker()
        try world.addApp(provider, "--exec", program, "--provides", testService)
        return try await world.addConsumer()
    }

    private func pid(answering app: Application) async throws -> Value {
        try await app.ask("describe").params["pid"] ?? .null
    }

    private func isRunning(_ pid: Value?) throws -> Bool {
        try ProcessID(pid: XCTUnwrap(pid).decode())?.isRunning == true
    }

    func testStartLaunchesOnceAndThenBringsToTheFront() async throws {
        let app = try await addTestApp()
        let first = try world.cli("app", "start", provider, "--json").json
        expect(try await pid(answering: app), first["pid"])
        let second = try world.cli("app", "start", provider, "--json").json
        XCTAssertEqual([first["wasRunning"], second["wasRunning"], second["pid"]], [false, true, first["pid"]])
        try await eventually("it has heard") {
            try world.logs(of: provider).contains("output: event foregroundRequested")
        }
        try world.addApp("com.example.shell")
        try expectRefusal("app", "start", "com.example.shell", is: "launchFailed", saying: "no executable or handler")
    }

    func testStopLetsARequestFinishAndEndsWithTheProcess() async throws {
        try world.startBroker()
        try world.shell("mkfifo began gate")
        try world.addApp(provider, "--provides", testService, "--", "sh", "-c", "echo >began; read go <gate; cat")
        let app = try await world.addConsumer()
        let call = Task { try await app.ask("any", 1).params }
        try world.shell("read go <began")
        let stop = try world.start(["appkinetics", "app", "stop", provider, "--grace", "60", "--json"])
        // Only a process that has retired lets a second one be started.
        try await eventually("it has retired") {
            try world.cli("app", "start", provider, "--json").json["wasRunning"] == false
        }
        try world.shell("echo >gate")
        expect(try await call.value, 1)
        let outcome = try stop.finish().json
        XCTAssertEqual(outcome["killed"], [])
        XCTAssertFalse(try isRunning(outcome["stopped"]?.array?.first))
        XCTAssertTrue(try world.logs(of: provider).contains("exited: It exited with status 0."))
    }

    func testStopKillsAfterTheGracePeriod() async throws {
        let app = try await addTestApp()
        let running = try await pid(answering: app)
        let call = Task { try await app.ask("wait").params }
        try await eventually("the request has come") { try world.logs(of: provider).contains("output: started null") }
        let stop = try world.cli("app", "stop", provider, "--grace", "0.2", "--json")
        XCTAssertEqual(try stop.json["killed"], [running])
        assertContains(stop.errors, "was killed")
        await expectError(.providerExited, saying: "appkinetics app logs \(provider)") { try await call.value }
        XCTAssertEqual(try world.cli("app", "stop", provider).output, "\(provider) is not running.\n")
    }

    func testRestartsLoseNoCall() async throws {
        let app = try await addTestApp()
        let traffic = Traffic { try await app.ask("describe").params["pid"] ?? .null }
        for _ in 0..<5 {
            let restart = try world.cli("app", "restart", provider, "--json").json
            XCTAssertEqual(restart["killed"], [])
            try await eventually("the new process answers") { traffic.latest == restart["pid"] }
        }
        try await traffic.stop()
    }

    func testAProgramThatDoesNotEndWhenClosedIsTerminated() async throws {
        world.environment["TEST_APP_LINGERS"] = "1"
        _ = try await addTestApp()
        try world.cli("app", "start", provider)
        XCTAssertEqual(try world.cli("app", "stop", provider, "--grace", "60", "--json").json["killed"], [])
        XCTAssertEqual(try world.logs(of: provider).last, "exited: It was killed by signal 15.")
    }

    func testStopReachesProcessesThatWereStartedByHand() async throws {
        _ = try await addTestApp()
        let program = try world.startTestApp(provider)
        let serve = try world.start(["appkinetics", "serve", "--as", provider, "--", "cat"]).awaitLine("ready")
        try world.cli("app", "stop", provider)
        XCTAssertEqual([try program.finish().code, try serve.finish().code], [0, 0])
    }

    func testANewRegistrationReplacesALaunchedProgram() async throws {
        let app = try await addTestApp()
        let old = try await pid(answering: app)
        try world.cli("app", "register", "--bundle-id", provider, "--scheme", "new")
        let new = try await pid(answering: app)
        XCTAssertNotEqual(new, old)
        try await eventually("the old process has ended") { try !isRunning(old) }
    }

    func testARebuiltProgramTakesOverWithoutLosingACall() async throws {
        let text = "#!/bin/sh\nexec \(World.program("test-app"))\n"
        let app = try await addTestApp(world.install("program", text, mode: 0o755))
        let first = try await pid(answering: app)
        // Nothing could be launched from any of these.
        for step in ["rm program", "touch program", "echo '#!/bin/sh' >program"] {
            try world.shell(step)
            XCTAssertEqual(
                try world.cli("call", "--as", consumer, "--to", provider, testService, "describe").json["pid"], first)
        }
        try world.install("program", text, mode: 0o755)
        XCTAssertNotEqual(try world.cli("call", "--as", consumer, testService, "describe").json["pid"], first)

        // The same on a channel that is open already, and has a lane.
        let traffic = Traffic { try await app.ask("describe").params["pid"] ?? .null }
        for _ in 0..<3 {
            try await eventually("there is a lane") { try await world.lanes(of: consumer) > 0 }
            let old = try await pid(answering: app)
            try world.install("program", text, mode: 0o755)
            try await eventually("the old process has ended") { try !isRunning(old) }
        }
        try await traffic.stop()
    }

    func testAnEditedWorkerAnswersTheNextCall() throws {
        func install(answering number: Int) throws {
            let answer = #"s/.*"id":\([0-9]*\).*/{"jsonrpc":"2.0","id":\1,"result":{"params":\#(number)}}/"#
            try world.install("worker.sh", "exec sed -u \(answer.shellWord)\n")
        }
        try install(answering: 0)
        try world.startBroker()
        try world.addApp(provider, "--provides", testService, "--worker", "--", "sh", "worker.sh")
        for number in 1...2 {
            try install(answering: number)
            XCTAssertEqual(try world.cli("call", "--as", provider, testService, "any").json, .integer(Int64(number)))
        }
    }
}
