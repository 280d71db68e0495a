import AppKinetics
import KineticsSystem
import XCTest

private let topic: String = "com.example.news"

/// Script apps that are registered for topics.
final class ScriptEventTests: ScriptAppTestCase {
    private func publish(_ numbers: ClosedRange<Int64>, on name: String = topic) async throws {
        let app = try await world.open(consumer)
        expect(try await app.publish(name, contentsOf: numbers.map(Value.integer)).givenUp, 0)
    }

    private func awaitText(_ expected: String, in name: String = "seen") async throws {
        try await eventually("\(name) is complete") { text(of: name).utf8.count >= expected.utf8.count }
        XCTAssertEqual(text(of: name), expected)
    }

    private func lines(_ numbers: ClosedRange<Int>) -> String { numbers.map { "\($0)\n" }.joined() }

    private func serveByHand(_ script: String, topics: String...) throws -> RunningProcess {
        try world.addApp(provider)
        try world.shell(
            "appkinetics app register --bundle-id \(provider) --subscribes "
                + topics.joined(separator: " --subscribes "))
        return try world.start(["appkinetics", "serve", "--as", provider, "--", world.script("handler", script)])
            .awaitLine("ready")
    }

    func testAppWithOnlyATopicIsLaunchedAndToldOfTheEvent() async throws {
        let handler = try world.script(
            "handler",
            """
            set -e; echo 0.5 >&$APPKINETICS_PROGRESS_FD; head -c 1M /dev/zero
            echo "$(cat) $APPKINETICS_TOPIC $APPKINETICS_SENDER $APPKINETICS_METHOD $APPKINETICS_DROPPED" >seen
            """)
        try world.addApp(provider, "--subscribes", topic, "--", handler)
        XCTAssertEqual(try world.cli("publish", "--as", consumer, topic, "[1]").json, ["delivered": 1, "givenUp": 0])
        try await awaitText("[1] \(topic) \(consumer) publish 0\n")
    }

    func testEventsKeepTheirOrderAndAFailureStopsNothing() async throws {
        let server = try serveByHand(
            #"read -r n; [ $n = 2 ] && echo "out of ink" >&2 && exit 9; echo $n >>seen"#, topics: topic)
        try await publish(1...30)
        try await awaitText("1\n" + lines(3...30))
        let ending = try server.finish(after: SIGTERM)
        XCTAssertEqual(
            ending.errors,
            "appkinetics: The handler exited with status 9 for an event of \(topic) from \(consumer).\nout of ink\n")
        XCTAssertEqual(ending.status, .exited(0))
    }

    func testHungTopicHoldsUpNoOtherAndEndsWithTheServer() async throws {
        let life = try makeListener("life")
        let server = try serveByHand(
            "[ $APPKINETICS_TOPIC = a.hung ] && exec >life && echo && exec sleep 1000; cat >>seen", topics: "a.hung",
            topic)
        try await publish(1...2, on: "a.hung")
        XCTAssertNotNil(try life.read(upTo: "\n"))
        try await publish(1...2)
        try await awaitText(lines(1...2))
        XCTAssertEqual(try server.finish(after: SIGTERM).status, .exited(0))
        XCTAssertNil(try life.read(upTo: "\n"))
    }

    func testHandlerThatFallsBehindLearnsHowManyItMissed() async throws {
        let gate = try makeGate("gate")
        let server = try serveByHand(
            "[ -e seen ] || { touch seen; read -r _ <gate; }; echo $APPKINETICS_DROPPED $(head -c 4) >>seen",
            topics: topic)
        let app = try await world.open(consumer)
        let padding = Value.string(String(repeating: "x", count: 1 << 20))
        for _ in 0..<48 { try await app.publish(topic, params: padding) }
        try await app.publish(topic, params: true)
        try gate.write("\n")
        try await eventually("the last is handled") { text(of: "seen").hasSuffix("true\n") }
        let counts = text(of: "seen").fields(separatedBy: "\n").compactMap { Int($0.prefix { $0 != " " }) }
        XCTAssertEqual(counts.count + counts.reduce(0, +), 49)
        assertContains(server.errorsSoFar, "fell behind")
    }

    func testChangeOfRegistrationLosesNoEventThatWasTaken() async throws {
        let gate = try makeGate("gate")
        let old = try world.script("old", "[ -e seen ] || read -r _ <gate; cat >>seen")
        try world.addApp(provider, "--subscribes", topic, "--", old)
        try await publish(1...10)
        let first = try await world.pids(of: provider)
        try world.cli("app", "register", "--bundle-id", provider, "--", world.script("new", "cat >>later"))
        try await publish(11...12)
        try await awaitText(lines(11...12), in: "later")
        try gate.write("\n")
        try await awaitText(lines(1...10))
        try await eventually("the old process has gone") { try await !world.pids(of: provider).contains(first[0]) }
    }

    func testEventWhoseHandlerCouldNotStartIsCountedByTheNextProcess() async throws {
        let script = "echo $(cat) $APPKINETICS_DROPPED >>seen"
        let handler = try world.script("handler", script)
        try world.addApp(provider, "--subscribes", topic, "--", handler)
        // A program that is open for writing cannot be run.
        let writer = try Files.open(handler, O_WRONLY)
        try await publish(1...2)
        try world.cli("app", "register", "--bundle-id", provider, "--", world.script("next", script))
        try await eventually("it has exited") { try await world.pids(of: provider).isEmpty }
        withExtendedLifetime(writer) {}
        try await publish(3...3)
        try await awaitText("3 2\n")
    }

    func testAppExitsWhenIdleAndIsLaunchedAgain() async throws {
        try world.addApp(
            provider, "--subscribes", topic, "--idle-exit", "1", "--", world.script("handler", "cat >>seen"))
        try await publish(1...3)
        try await eventually("it has exited") { try await world.pids(of: provider).isEmpty }
        XCTAssertEqual(text(of: "seen"), lines(1...3))
        try await publish(4...6)
        try await awaitText(lines(1...6))
    }

    func testForbiddenTopicStopsNoOtherWorkAndIsHandledOnceAllowed() async throws {
        try world.cli(
            "policy", "set", "accessRules",
            #"[{"service": "a.secret", "methods": ["subscribe"], "deny": ["\#(provider)"]}]"#)
        let server = try serveByHand("cat >>seen", topics: "a.secret", topic)
        assertContains(server.errorsSoFar, "no events of a.secret will come")
        XCTAssertEqual(try world.cli("publish", "--as", consumer, "a.secret", "0").json["delivered"], 0)
        try await publish(1...1)
        try await awaitText("1\n")
        try world.cli("policy", "set", "accessRules", "[]")
        try await publish(2...2, on: "a.secret")
        try await awaitText("1\n2\n")
    }

    func testAppThatACallHasLaunchedHandlesEventsToo() async throws {
        let handler = try world.script("handler", "cat; echo ${APPKINETICS_TOPIC-request} >>seen")
        try world.addApp(provider, "--provides", testService, "--subscribes", topic, "--", handler)
        XCTAssertEqual(try world.shell("\(call) m 7").output, "7\n")
        try await publish(1...1)
        try await awaitText("request\n\(topic)\n")
    }
}

final class BackgroundEventTests: PrivilegeTestCase {
    func testCronJobPublishesToAScriptWhileTheHomeIsLocked() async throws {
        let script = "com.example.script"
        try world.addApp(script, "--subscribes", topic, "--", world.script("handler", "cat >>seen"))
        try world.cli("app-policy", "define", script, "policy.xml")
        try world.cli("permission", "sign", script, "background-authorize", "--embed")
        for app in [script, consumer] { try world.cli("files", "--as", app, "ls") }
        try world.cli("lock")
        try world.forgetPrompts()
        try world.restartBroker()
        XCTAssertEqual(
            try world.cli("publish", "--as", consumer, topic, "1", "--background").json, ["delivered": 1, "givenUp": 0])
        try await eventually("the event is handled") { (try? world.read("seen")) == Array("1\n".utf8) }
        XCTAssertEqual(world.prompts, [])
        expect(try await world.status().locked, true)
    }
}
