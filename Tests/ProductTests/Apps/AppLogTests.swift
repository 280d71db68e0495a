import AppKinetics
import KineticsContainer
import KineticsProtocol
import KineticsSystem
import XCTest

final class AppLogTests: ScriptAppTestCase {
    func testPrintAndEachExitArriveAcrossLaunchesAndBrokers() async throws {
        try world.addApp(provider, "--exec", World.program("test-app"), "--provides", testService)
        try expectRefusal(
            "call", "--as", consumer, testService, "crash", is: "providerExited", saying: "app logs \(provider)")
        try await eventually("the crash is on record") {
            try world.logs(of: provider).last?.hasPrefix("exited") == true
        }
        // Another task of the app prints its events, at any moment.
        let lines = try world.logs(of: provider).filter { !$0.hasPrefix("output: event") && $0 != "output: ready" }
        XCTAssertEqual(
            lines, ["started: It was launched.", "output: last words", "exited: It was killed by signal 9."])

        let pid: Int32 = try XCTUnwrap(world.cli("app", "start", provider, "--json").json["pid"]).decode()
        let follower = try world.start(["appkinetics", "app", "logs", provider, "--follow"])
        try world.stopBroker(SIGKILL)
        kill(pid, SIGHUP)
        while try !follower.readLine().hasSuffix("[\(pid)] exited: It was killed by signal 1.") {}
        XCTAssertEqual(try world.logs(of: provider).count { $0.hasPrefix("started") }, 2)
    }

    func testHandlersErrorsAndFailedOneWayRequestsArrive() async throws {
        let handler = #"printf 'one\n\033[2Jtwo' >&2; [ $APPKINETICS_METHOD = good ]"#
        try world.addApp(provider, "--provides", testService, "--", "sh", "-c", handler)
        try world.shell("\(call) good")
        XCTAssertEqual(
            try world.logs(of: provider).filter { $0.hasPrefix("handler") },
            ["handler: good: one", "handler: good: \u{1B}[2Jtwo"])
        assertContains(try world.cli("app", "logs", provider).output, #"good: \u001b[2Jtwo"#)
        try world.shell("\(call) bad --no-reply")
        let failure = "failure: The one-way request \"bad\" of \(testService) from \(consumer) failed. one"
        try await eventually("the failure is on record") {
            try world.logs(of: provider).contains { $0.hasPrefix(failure) }
        }
    }

    func testAFloodStaysWithinTheLimitAndKeepsTheLatest() async throws {
        let script = "seq -f '%01000.0f' 6000; head -c 100000 /dev/zero | tr '\\0' x; echo; echo last; exit 3"
        try world.addApp(provider, "--exec", world.script("flood", script), "--provides", testService)
        try expectRefusal("app", "start", provider, is: "launchFailed", saying: "exited with status 3")
        let folder = AppLog(of: provider, in: try world.home.volatileFolder()).folder
        let size = try world.files(under: folder).map { try world.read($0).count }.reduce(0, +)
        XCTAssertLessThanOrEqual(size, Limits.appLogBytes)
        let lines = try world.logs(of: provider)
        let numbers = lines.compactMap { Int($0.dropFirst("output: ".count)) }
        XCTAssertGreaterThan(numbers.count, 500)
        XCTAssertEqual(numbers, Array((6001 - numbers.count)...6000))
        let cut = "output: " + String(repeating: "x", count: Limits.appLogLineBytes) + "..."
        XCTAssertEqual(lines.suffix(3), [cut, "output: last", "exited: It exited with status 3."])

        try world.cli("app", "wipe", provider, "--yes")
        XCTAssertEqual(try world.logs(of: provider), [])
        try expectRefusal("app", "logs", "com.example.provder", is: "applicationNotFound", saying: "Did you mean")
    }

    func testAChildThatOutlivesTheProgramCanStillPrint() async throws {
        let gate = try makeGate("gate")
        let script = "(read go <\(world.folder)/gate; echo one; echo two) & exit 3"
        try world.addApp(provider, "--exec", world.script("parent", script), "--provides", testService)
        try expectRefusal("app", "start", provider, is: "launchFailed", saying: "exited with status 3")
        try gate.write("\n")
        try await eventually("its lines have come") {
            try world.logs(of: provider).suffix(2) == ["output: one", "output: two"]
        }
    }
}
