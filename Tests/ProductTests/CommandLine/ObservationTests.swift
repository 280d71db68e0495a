import AppKinetics
import KineticsProtocol
import KineticsSystem
import XCTest

/// `monitor`, `log` and `doctor`.
final class ObservationTests: CallingTestCase {
    private func startMonitor() throws -> RunningProcess {
        try world.start(["sh", "-c", "exec appkinetics monitor --json 2>&1"]).awaitLine(
            "appkinetics: Monitoring. Press Ctrl-C to stop.")
    }

    private func next(from monitor: RunningProcess) throws -> Value {
        try JSONReader.read(Array(monitor.readLine().utf8), source: "A line")
    }

    func testMonitorShowsEachCallWithItsOutcome() async throws {
        let monitor = try startMonitor()
        try await app.ask(
            "echo", .bytes(Data(count: 100_000)), attaching: [app.files.attachment(named: "f", contents: Data())])
        _ = try? await app.ask("fail")
        try await app.send(provider, service: testService, method: "record")
        _ = try? await app.call(provider, service: "com.example.other", method: "any")
        let waiting = try startWaitingCall()
        waiting.cancel()
        try process.awaitLine("cancelled 1")
        _ = try? await app.ask("exit")
        _ = try? await app.ask("echo", of: "com.example.absent")

        let first = try next(from: monitor)
        XCTAssertEqual(
            ["sender", "provider", "service", "method", "attachments", "outcome"].map { first[$0] },
            [.string(consumer), .string(provider), .string(testService), "echo", 2, "reply"])
        XCTAssertTrue(
            (200_000..<201_000).contains(first["bytes"]?.integer ?? 0) && first["microseconds"]?.integer != nil)
        XCTAssertEqual(
            try (0..<6).map { _ in try next(from: monitor)["outcome"] },
            ["error", "sent", "refused", "cancelled", "disconnected", "applicationNotFound"])
    }

    func testFrozenMonitorHoldsUpNoCallAndCountsWhatItMissed() async throws {
        let monitor = try startMonitor()
        let app = try app
        let total = 8000
        monitor.freeze()
        try await withThrowingTaskGroup(of: Void.self) { group in
            for _ in 0..<total { group.addTask { try await app.ask("echo") } }
            try await group.waitForAll()
        }
        monitor.signal(SIGCONT)
        var shown = 0
        var dropped = 0
        while shown + dropped < total {
            if let count = try next(from: monitor)["dropped"]?.integer { dropped += Int(count) } else { shown += 1 }
        }
        XCTAssertEqual(shown + dropped, total)
        XCTAssertGreaterThan(dropped, 0)
    }

    func testLogRecordsEventsAndFiltersThem() async throws {
        try await app.ask("echo", "CONFIDENTIAL")
        _ = try? await app.ask("echo", of: "com.example.\u{1B}[2J")
        try world.cli("policy", "set", "idleTimeout", "5")
        try world.cli("app", "wipe", provider, "--yes")
        try world.restartBroker(SIGTERM)
        func events(_ filter: String...) throws -> [String] {
            try world.attempt(["log", "--json"] + filter).json.array?.compactMap { $0["event"]?.string } ?? []
        }
        XCTAssertEqual(
            Set(["registered", "activated", "unlocked", "channelOpened", "refused", "policyChanged", "wiped"])
                .subtracting(try events("--since", "1h")), [])
        XCTAssertEqual(
            try events("--app", provider, "--event", "wiped", "--event", "registered"), ["registered", "wiped"])
        XCTAssertEqual(try events("--limit", "1"), ["wiped"])
        XCTAssertEqual(try events("--since", "2999-01-01"), [])
        for unwanted in ["CONFIDENTIAL", "\u{1B}"] { XCTAssertFalse(try world.cli("log").output.contains(unwanted)) }
        try expectRefusal("log", "--event", "wipe", is: "invalidArgument", saying: "wiped")
    }

    func testLogIsBoundedForEachEvent() async throws {
        let app = try app
        _ = try? await world.addConsumer("com.example.first").ask("echo", of: "absent")
        func firstRefusals() throws -> Value {
            try world.cli("log", "--json", "--event", "refused", "--app", "com.example.first").json
        }
        XCTAssertEqual(try firstRefusals().array?.count, 1)
        try await eventually("the first refusal has gone") {
            try await withThrowingTaskGroup(of: Void.self) { group in
                for _ in 0..<500 {
                    group.addTask { [address = "absent.\(randomBytes(4).hex)"] in
                        _ = try? await app.ask("echo", of: address)
                    }
                }
                try await group.waitForAll()
            }
            return try firstRefusals() == []
        }
        let refusals = try world.cli("log", "--event", "refused", "--limit", "99999").output
        XCTAssertEqual(refusals.fields(separatedBy: "\n").count - 1, Limits.auditEntries)
        XCTAssertEqual(try world.cli("log", "--json", "--event", "registered").json.array?.count, 3)
    }

    func testDoctorFindsEachFaultWithACommandThatMendsIt() throws {
        func troubles(variables: [String: String?] = [:]) throws -> [String: String] {
            let ending = try world.attempt(["doctor", "--json"], variables: variables)
            let found = try ending.json["findings"]?.array?.filter { $0["level"] != "ok" } ?? []
            XCTAssertEqual(ending.code, found.contains { $0["level"] == "problem" } ? 1 : 0)
            return Dictionary(found.map { ($0["check"]?.string ?? "", $0["fix"]?.string ?? "") }) { first, _ in first }
        }
        XCTAssertEqual(try troubles(), [:])
        try world.shell("chmod 755 home/data")
        try world.cli("policy", "apply", world.write("policy", #"{"requirePassword": true}"#.utf8))
        try world.cli("policy", "set", "authDelegates", "[\"com.example.absent\"]")
        let found = try troubles()
        XCTAssertEqual(found.keys.sorted(), ["delegates", "permissions", "recovery"])
        for fix in found.values { try world.shell(fix) }
        XCTAssertEqual(try troubles(), [:])

        try world.cli("app", "register", "--bundle-id", provider, "--exec", world.script("gone", ""))
        try Files.remove(world.folder + "/gone")
        XCTAssertEqual(
            try troubles(variables: ["APPKINETICS_ASKPASS": "/absent"]).keys.sorted(), ["executables", "prompts"])
        try world.stopBroker()
        assertContains(try troubles()["sockets"] ?? "", "appkineticsd")
    }
}
