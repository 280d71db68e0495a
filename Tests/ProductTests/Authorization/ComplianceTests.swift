import AppKinetics
import KineticsProtocol
import KineticsSystem
import XCTest

final class ComplianceTests: PasswordTestCase {
    private func setRule(_ rule: String) throws { try world.cli("policy", "set", "compliance", "[{\(rule)}]", "--yes") }

    private func install(version: String) throws {
        try world.write("app.json", #"{"bundleID": "\#(consumer)", "version": "\#(version)"}"#.utf8)
        try world.cli("app", "add", "app.json")
    }

    private func awaitWipe() async throws {
        try await eventually("it is wiped") {
            try world.cli("log", "--event", "wiped", "--json").json.array?.count == 1
        }
        XCTAssertFalse(Files.exists(world.home.container(of: consumer)))
    }

    func testOldVersionIsBlockedWithItsUpdateURLUntilItIsUpdated() async throws {
        try install(version: "1.9")
        var events = try await world.open(consumer).events.filter { [.authorized, .notAuthorized].contains($0.kind) }
            .makeAsyncIterator()
        expect(await events.next()?.kind, .authorized)
        try setRule(#""apps": ["\#(consumer)"], "minimumVersion": "1.10", "updateURL": "https://example.com/get""#)
        expect(await events.next()?.reason?.code, .blocked)
        assertContains(try world.cli("app", "unblock", consumer).errors, "is blocked. Policy needs")
        assertContains(try world.attempt(["doctor"]).output, "is blocked. Policy needs")
        let report = try world.cli("doctor", "--report", "-")
        XCTAssertEqual(
            try report.json["apps"]?[0]?["violation"], "Policy needs version 1.10 or later, and this is 1.9.")
        XCTAssertFalse(report.output.contains("example.com/get"))
        try world.restartBroker()
        try expectNoteShut(is: "blocked", saying: "and this is 1.9.\nUpdate it from: https://example.com/get")
        assertContains(try world.cli("app", "show", consumer).output, "needs version 1.10")
        try install(version: "v1.10.0-beta")
        expect(await events.next()?.kind, .authorized)
        try assertNoteOpens()
    }

    func testWipeNeedsARuleThatNamesItAndAVersionThatIsKnown() async throws {
        try expectRefusal(
            "policy", "set", "compliance", #"[{"traced": true, "action": "wipe"}]"#, is: "invalidArgument",
            saying: "must list the apps")
        try world.addApp(provider)
        try setRule(#""apps": ["\#(consumer)"], "minimumVersion": "2", "action": "wipe""#)
        try expectNoteShut(is: "blocked", saying: "gives no version")
        try install(version: "2")
        try assertNoteOpens()
        try setRule(#""apps": ["\#(consumer)"], "minimumVersion": "3", "action": "wipe""#)
        try await awaitWipe()
        try world.cli("files", "--as", provider, "ls")
    }

    func testSlipOfThePersonWipesNothing() throws {
        try install(version: "2.1")
        for rule in [#""minimumVersion": "21""#, #""disallowedLibraries": ["\#(Product.version)"]"#] {
            let ending = try world.attempt([
                "policy", "set", "compliance", #"[{"apps": ["*"], "action": "wipe", \#(rule)}]"#,
            ])
            assertContains(ending.errors, "Destroy all data of \(consumer), as these rules order?")
        }
        try world.cli("policy", "set", "compliance", #"[{"apps": ["*"], "action": "wipe", "minimumVersion": "2.1"}]"#)
        try world.write("old.json", #"{"bundleID": "\#(consumer)", "version": "2.0"}"#.utf8)
        try expectRefusal("app", "add", "old.json", is: "notAllowed", saying: "would be wiped")
        try assertNoteOpens()
    }

    func testPatternWipesAllItsAppsButNoBuiltInOne() async throws {
        let apps = ["a.one", "a.three", "a.two"]
        for app in apps { try world.cli("app", "add", "-", input: #"{"bundleID": "\#(app)", "version": 1}"#) }
        try install(version: "2")
        try world.cli("clipboard", "--as", consumer, "copy", input: "kept")
        try setRule(#""apps": ["*"], "minimumVersion": "2", "action": "wipe""#)
        try await eventually("all are wiped") { try world.audit("wiped").count == apps.count }
        XCTAssertEqual(try world.audit("refused").filter { "\($0)".contains("wipe") }, [])
        XCTAssertEqual(try world.cli("clipboard", "--as", consumer, "paste").output, "kept")

        let clipboard = "org.appkinetics.clipboard"
        let ban = #""disallowedLibraries": ["\#(Product.version)"], "action": "wipe""#
        try setRule(#""apps": ["org.*"], \#(ban)"#)
        try expectRefusal("clipboard", "--as", consumer, "paste", is: "blocked", saying: "of the library")
        XCTAssertEqual(try world.audit("wiped").map { $0["app"]?.string }, apps)
        try setRule(#""apps": ["\#(clipboard)"], \#(ban)"#)
        try await eventually("it is wiped once it is named") { try world.audit("wiped").count > apps.count }
        assertContains(try world.attempt(["doctor"]).output, "app add --bundle-id \(clipboard)")
    }

    func testManifestsDefaultVersionIsNoGroundForAWipe() throws {
        func register(_ more: String) throws {
            let manifest = #"{"GDApplicationID": "\#(consumer)\#(more)}"#
            try world.cli("app", "register", "-", "--bundle-id", consumer, input: manifest)
        }
        try register(#"", "GDApplicationVersion": "1.0.0.0""#)
        try setRule(#""apps": ["\#(consumer)"], "minimumVersion": "1""#)
        try assertNoteOpens()
        try register(#"-other""#)
        try setRule(#""apps": ["\#(consumer)"], "minimumVersion": "2", "action": "wipe""#)
        try expectNoteShut(is: "blocked", saying: "gives no version")
        try world.cli("policy", "set", "compliance", "null")
        try assertNoteOpens()
    }

    func testUpdateThatComesWithTheRuleIsAwaitedBeforeAnyWipe() async throws {
        let apps = "share/appkinetics/apps"
        let file = try world.install("\(apps)/a.json", #"{"bundleID": "\#(provider)", "version": 1}"#)
        world.environment["XDG_DATA_DIRS"] = world.folder + "/share"
        try world.restartBroker()
        try world.cli("files", "--as", provider, "put", "-", "note", input: "kept")
        // A write through a link in another folder raises no event, so the broker learns of the rule first.
        try world.write("update", #"{"bundleID": "\#(provider)", "version": 2, "icon": "./late.png"}"#.utf8)
        try world.shell("ln \(file) link; cat update >link")
        try setRule(#""apps": ["\#(provider)"], "minimumVersion": "2", "action": "wipe""#)
        try await eventually("the wipe is put off") {
            try world.audit("refused").contains { $0["detail"]?.string?.contains("may be an update") == true }
        }
        try world.install("\(apps)/late.png", "")
        try await eventually("it complies") { try world.summary(of: provider)["blocked"] == false }
        XCTAssertEqual(try world.cli("files", "--as", provider, "get", "note").output, "kept")
        XCTAssertEqual(try world.audit("wiped"), [])
    }

    func testDisallowedLibraryBlocksFromTheFirstState() async throws {
        try setRule(#""disallowedLibraries": ["0.1", "9"]"#)
        try assertNoteOpens()
        try setRule(#""disallowedLibraries": ["\#(Product.version)"]"#)
        try expectNoteShut(is: "blocked", saying: "version \(Product.version) of the library")
        try await eventually("the block has gone with the process") {
            try world.summary(of: consumer)["blocked"] == false
        }
        try world.cli("policy", "set", "compliance", "null")
        try assertNoteOpens()
    }

    func testTracedProcessIsBlockedOrWiped() async throws {
        let traced = "strace -o /dev/null -e trace=none appkinetics files --as \(consumer) get note"
        XCTAssertEqual(try world.shell(traced).output, "kept")
        try setRule(#""traced": true"#)
        assertContains(try world.shell("! " + traced).errors, "has been traced")
        try assertNoteOpens()
        try setRule(#""apps": ["\#(consumer)"], "traced": true, "action": "wipe""#)
        try world.shell("! " + traced)
        try await awaitWipe()
    }

    func testTracerThatAttachesLaterIsFound() async throws {
        // Only on a development home can a process of the same user attach to an app.
        try await replaceWorld(with: World())
        try world.startBroker()
        try setRule(#""traced": true"#)
        try world.addApp(provider, "--exec", World.program("test-app"))
        let script = try world.script("trace", "test-app & read -r _ <go; exec strace -o /dev/null -e trace=none -p $!")
        try world.shell("mkfifo go")
        try world.start([script]).awaitLine("ready")
        XCTAssertEqual(try world.summary(of: provider)["blocked"], false)
        try world.shell("echo >go")
        try await eventually("it is blocked") { try world.summary(of: provider)["blocked"] == true }
    }

    func testFaultyRulesAreRefusedWithTheirField() throws {
        for (rule, cause) in [
            (#""apps": ["a.b"]"#, "asks for nothing"), (#""minimumVersion": "2""#, "compliance[0].apps"),
            (#""apps": ["a.b"], "minimumVersion": 2.10"#, "double quotes"),
            (#""traced": true, "action": "erase""#, #""block" or "wipe""#),
            (#""disallowedLibraries": ["new"]"#, "not a version"),
            (#""traced": true, "updateURL": "here""#, "updateURL"),
        ] {
            try expectRefusal("policy", "set", "compliance", "[{\(rule)}]", is: "invalidArgument", saying: cause)
        }
        assertContains(
            try world.cli("policy", "set", "compliance", #"[{"apps": ["a.b"], "traced": true}]"#).errors,
            "not registered")
    }
}
