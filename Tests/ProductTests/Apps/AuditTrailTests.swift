import AppKinetics
import KineticsProtocol
import KineticsSystem
import XCTest

final class AuditTrailTests: CallingTestCase {
    private func auditedCalls() throws -> [String] {
        try world.audit("call").map { entry in
            ["sender", "provider", "service", "method", "outcome"].compactMap { entry[$0]?.string }.joined(
                separator: " ")
        }
    }

    func testEachCallInScopeHasAnEntryWithItsOutcome() async throws {
        let rule = #"[{"service": "\#(testService)", "methods": ["keep"], "deny": ["*"]}]"#
        try world.cli("policy", "set", "accessRules", rule)
        try world.cli(
            "policy", "set", "auditCalls", #"[{"service": "com.example.*", "methods": ["echo", "fail", "keep"]}]"#)
        try await app.ask("echo", "a secret")
        try await app.ask("describe")
        _ = try? await app.ask("fail")
        _ = try? await app.ask("keep")
        try await app.send(provider, service: testService, method: "echo")
        // A first request is refused before there is a channel.
        try expectRefusal("call", "--as", consumer, testService, "keep", is: "notAllowed", saying: "keep")
        let endings = ["echo reply", "fail error", "keep refused", "echo sent", "keep notAllowed"]
        XCTAssertEqual(try auditedCalls(), endings.map { "\(consumer) \(provider) \(testService) \($0)" })
        let shown = try world.cli("log", "--event", "call", "--app", provider).output
        assertContains(shown, #"To \#(provider): \#(testService)@1.0.0.0 "fail", error."#)
        XCTAssertFalse(shown.contains("secret"))
    }

    func testAnAuditedProviderHasNoLaneAndOthersKeepTheirs() async throws {
        try world.cli("policy", "set", "auditCalls", #"["com.example.other"]"#)
        let lane = try await world.earnLane(for: app)
        try world.cli("policy", "set", "auditCalls", #"["\#(testService)"]"#)
        XCTAssertTrue(lane.isShutDown)
        let count = 4 * Limits.requestsBeforeLane
        for _ in 0..<count { try await app.ask("echo") }
        XCTAssertEqual(try auditedCalls().count, count)
    }

    func testACallThatOutlastsTheBrokerIsOnRecord() async throws {
        try world.cli("policy", "set", "auditCalls", #"["*"]"#)
        let call = Task { [app = try app] in try await app.ask("wait").params }
        try process.awaitLine("started null")
        try world.restartBroker(SIGTERM)
        XCTAssertEqual(try auditedCalls().first, "\(consumer) \(provider) \(testService) wait unknown")
        try await app.ask("release")
        _ = try await call.value
    }

    func testEveryCommandThatUsesFilesHasAnEntryWithoutTheirNames() throws {
        try world.addApp(
            "com.example.script", "--provides", "a.b", "--", "appkinetics", "files", "--as", "com.example.script",
            "put", "-", "diary")
        try world.shell(
            """
            echo text | appkinetics files --as \(consumer) put - diary
            appkinetics files --as \(consumer) get diary
            appkinetics files --as \(consumer) ls
            echo '{"jsonrpc":"2.0","id":1,"method":"files.read","params":{"path":"diary"}}' | appkinetics connect --as \(consumer)
            appkinetics files --as \(consumer) rm diary
            appkinetics call --as \(consumer) a.b any
            appkinetics app stop com.example.script
            """)
        func operations(_ event: String) throws -> [String] {
            try world.audit(event).map {
                "\($0["app"]?.string ?? "") \($0["detail"]?.string?.split(separator: "\"")[1] ?? "")"
            }
        }
        XCTAssertEqual(
            try operations("filesRead").prefix(3),
            ["files get", "files ls", "files.read"].map { "\(consumer) \($0)" }[...])
        XCTAssertEqual(
            try operations("filesChanged"),
            ["\(consumer) files put", "\(consumer) files rm", "com.example.script draft.commit"])
        XCTAssertFalse(try world.cli("log").output.contains("diary"))
    }

    func testMonitorSaysWhenACallBegan() async throws {
        let monitor = try world.start(["sh", "-c", "exec appkinetics monitor --json 2>&1"])
        _ = try monitor.readLine()
        let before = Date() - 1
        try await app.ask("echo")
        let line = try JSONReader.read(Array(monitor.readLine().utf8), source: "A line")
        let time: Date = try XCTUnwrap(line["time"]).decode()
        XCTAssertTrue((before...Date() + 1).contains(time), "\(time)")
    }
}
