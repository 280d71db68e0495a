import AppKinetics
import KineticsContainer
import KineticsProtocol
import KineticsSystem
import XCTest

final class DropInTests: PasswordTestCase {
    private let apps: String = "share/appkinetics/apps"

    override func setUp() async throws {
        try await super.setUp()
        world.environment["XDG_DATA_DIRS"] = "\(world.folder)/share:relative:\(world.folder)/other/"
        try world.restartBroker()
    }

    @discardableResult
    private func installApp(_ more: String = "", answering answer: String = "1") throws -> String {
        try world.install("\(apps)/handler", "#!/bin/sh\necho \(answer)\n", mode: 0o755)
        let text = #"{"bundleID": "\#(provider)", "handler": "handler", "provides": ["\#(testService)"]\#(more)}"#
        return try world.install("\(apps)/provider.json", text)
    }

    private func answer() throws -> Value { try world.cli("call", "--as", consumer, testService, "any").json }

    private func listed() throws -> [String] {
        try (world.cli("app", "list", "--json").json.array ?? []).compactMap { $0["bundleID"]?.string }
    }

    func testFirstUseAsksOnceAndNothingRunsBefore() async throws {
        try world.install(
            "\(apps)/service.json", #"{"service-id": "\#(testService)", "version": "1", "methods": {"any": {}}}"#)
        let file = try installApp(#", "definitions": ["service.json"], "subscribes": ["a.topic"]"#)
        XCTAssertEqual(try world.summary(of: provider)["activated"], false)
        XCTAssertEqual(try world.troubles(in: "appFiles").count, 0)
        XCTAssertEqual(try world.cli("publish", "--as", consumer, "a.topic").json, ["delivered": 0, "givenUp": 0])
        let refusing = ["APPKINETICS_ASKPASS": try world.script("refuse", "exit 1")]
        try expectRefusal(
            "call", "--as", consumer, testService, "any", variables: refusing, is: "notAllowed",
            saying: "was not approved")
        XCTAssertEqual(try world.audit("launched").filter { $0["app"] == .string(provider) }, [])
        XCTAssertFalse(try world.cli("service", "list").output.contains(testService))

        let callers = try (0..<3).map { _ in
            try world.start(["appkinetics", "call", "--as", consumer, testService, "any"])
        }
        for caller in callers { XCTAssertEqual(try caller.finish().json, 1) }
        XCTAssertEqual(world.prompts.count, 1)
        for part in ["Add the app \(provider)?", "Provides: \(testService).", file, "Wanted now by: \(consumer)."] {
            assertContains(world.prompts[0], part)
        }
        XCTAssertEqual(try world.summary(of: provider)["user"], .string(World.user))
        assertContains(try world.cli("service", "list").output, testService)
    }

    func testItsOwnFirstRunAsksToo() throws {
        try world.install(
            "\(apps)/a.json", #"{"bundleID": "\#(provider)", "program": "\#(World.program("test-app"))"}"#)
        try world.install("\(apps)/b.json", #"{"bundleID": "com.example.b"}"#)
        try world.install("\(apps)/c.json", #"{"bundleID": "com.example.c", "handler": "cat", "provides": "a.c"}"#)
        try world.start(["test-app"]).awaitLine("ready")
        try world.cli("files", "--as", "com.example.b", "ls")
        try world.cli("app", "start", "com.example.c")
        XCTAssertEqual(
            world.prompts.map { $0.prefix { $0 != "?" } },
            [provider, "com.example.b", "com.example.c"].map { "Add the app \($0)" })
    }

    func testAFileThatChangesUnderThePromptIsNotApproved() throws {
        let file = try installApp()
        try world.write(
            "swapped", #"{"bundleID": "\#(provider)", "handler": "cat", "provides": "\#(testService)"}"#.utf8)
        let swapping = try world.script(
            "swap", "mv swapped \(file); appkinetics app list >&2; echo \(World.password.shellWord)")
        try expectRefusal(
            "call", "--as", consumer, testService, "any", variables: ["APPKINETICS_ASKPASS": swapping],
            is: "notAllowed",
            saying: "changed while you were being asked")
        XCTAssertEqual(try world.summary(of: provider)["activated"], false)
    }

    func testUpgradeDuringCallsLosesNoneAndGainsNoPower() async throws {
        try installApp()
        XCTAssertEqual(try answer(), 1)
        let app = try await world.open(consumer)
        let traffic = Traffic { try await app.ask("any").params }
        let file = try installApp(#", "version": "2", "schemes": ["more"]"#, answering: "2")
        try await eventually("the new version answers") { traffic.latest == 2 }
        let summary = try world.summary(of: provider)
        try await traffic.stop()
        XCTAssertEqual([summary["version"], summary["urlSchemes"]], ["2", []])
        XCTAssertEqual(try world.troubles(in: "appFiles").map(\.fix), ["appkinetics app add \(file)"])
        XCTAssertEqual(world.prompts.count, 1)

        let approved = try world.cli("app", "add", file, "--json").json
        XCTAssertEqual([approved["urlSchemes"], approved["dropIn"]], [["more"], .string(file)])
        XCTAssertEqual(try world.troubles(in: "appFiles").count, 0)
    }

    func testFaultyAndClashingFilesHarmNoOther() throws {
        let good = try installApp()
        XCTAssertEqual(try answer(), 1)
        let bad = [
            "cut": #"{"bundleID": "a.b", "#, "own": #"{"bundleID": "\#(consumer)", "handler": "cat"}"#,
            "scheme": #"{"bundleID": "a.c", "schemes": ["\#(consumer)"]}"#, "a-twin": #"{"bundleID": "\#(provider)"}"#,
            "program": #"{"bundleID": "a.d", "program": "./missing"}"#,
        ]
        for (name, text) in bad { try world.install("other/appkinetics/apps/\(name).json", text) }
        try world.shell("cd \(apps); mkfifo pipe.json; echo '{\"bundleID\": \"a.e\"}' >open.json; chmod 666 open.json")
        let troubles = try world.troubles(in: "appFiles").map(\.message)
        for name in Array(bad.keys) + ["pipe", "open"] {
            XCTAssertEqual(troubles.count { $0.contains("/\(name).json") }, 1, "\(name): \(troubles)")
        }
        XCTAssertEqual(try listed(), [consumer, provider])
        XCTAssertEqual(try world.summary(of: consumer)["handler"], .null)

        // The last good version stays in force.
        try world.install("\(apps)/provider.json", "{")
        XCTAssertEqual(try answer(), 1)
        // Another file does not inherit the approval.
        try Files.remove(good)
        XCTAssertEqual(try world.summary(of: provider)["activated"], false)
    }

    func testRemovingThePackageKeepsTheData() async throws {
        let file = try installApp()
        try world.cli("files", "--as", provider, "put", "-", "note", input: "kept")
        try world.restartBroker()
        XCTAssertEqual(try answer(), 1)
        try Files.remove(file)
        XCTAssertEqual(try listed(), [consumer])
        try installApp()
        XCTAssertEqual(try world.cli("files", "--as", provider, "get", "note").output, "kept")
        XCTAssertEqual(world.prompts.map { $0.contains("the data that an earlier app") }, [false, true])
    }

    func testAddingAnInstalledFileApprovesAllOfItAndNoLaterTopic() throws {
        func define(_ topics: String) throws {
            let definition = #"{"service-id": "\#(testService)", "version": "1", "methods": {"any": {}}\#(topics)}"#
            try world.install("\(apps)/service.json", definition)
        }
        try define("")
        try world.cli("app", "add", installApp(#", "definitions": "service.json""#))
        XCTAssertEqual(try world.troubles(in: "appFiles").count, 0)
        XCTAssertEqual(try answer(), 1)
        try define(#", "topics": {"com.example.others": {}}"#)
        assertContains(try XCTUnwrap(world.troubles(in: "appFiles").first).message, "com.example.others")
        XCTAssertFalse(try world.cli("service", "show", testService).output.contains("com.example.others"))
    }

    func testAnApprovalActivatesNoProcessThatOnlyRunsTheProgram() async throws {
        let text = #"{"bundleID": "\#(provider)", "program": "\#(World.program("test-app"))"}"#
        try world.install("\(apps)/a.json", text)
        try await Person(home: world.home, prompter: WaitingPrompter { _ in World.password }).approveDropIn(provider)
        let imitator = try world.start(["test-app"], variables: ["TEST_APP_IS_AUTONOMOUS": "1"])
        assertContains(try imitator.readLine(), "error notActivated")
        try world.start(["appkinetics", "app", "run", provider], variables: unattended).awaitLine("ready")
    }

    func testAnUnapprovedFileGivesUpItsSchemeToTheUser() throws {
        try installApp(#", "schemes": "notes""#)
        try world.cli("app", "register", "--bundle-id", consumer, "--scheme", "notes")
        XCTAssertEqual(try listed(), [consumer])
        assertContains(try XCTUnwrap(world.troubles(in: "appFiles").first).message, "belongs to \(consumer)")
    }

    func testAnUpgradeUndoesNoRestriction() throws {
        try installApp()
        XCTAssertEqual(try answer(), 1)
        try world.cli("entitlement", "withdraw", provider + "@1")
        try installApp(#", "version": 2"#)
        let summary = try world.summary(of: provider)
        XCTAssertEqual([summary["version"], summary["entitled"]], ["2", false])
        try world.install("\(apps)/twin.json", #"{"bundleID": "\#(provider.uppercased())"}"#)
        try Files.remove("\(world.folder)/\(apps)/provider.json")
        XCTAssertEqual(try world.summary(of: provider)["entitled"], false)
    }

    func testPolicyCanForbidTheFirstUseToAsk() throws {
        try world.cli("policy", "set", "easyActivation", "false")
        let file = try installApp()
        try expectRefusal("call", "--as", consumer, testService, "any", is: "notAllowed", saying: "app add \(file)")
        XCTAssertEqual(world.prompts, [])
    }

    func testItIsDiscoveredOnlyWhereNoActivatedAppProvides() async throws {
        try installApp()
        let app = try await world.open(consumer)
        expect(try await app.providers(of: testService).map(\.address), [provider])
        try world.addApp("com.example.own", "--provides", testService, "--", "cat")
        expect(try await app.providers(of: testService).map(\.address), ["com.example.own"])
    }
}
