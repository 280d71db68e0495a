import KineticsModel
import KineticsSystem
import XCTest

final class CommandLineTests: ProductTestCase {
    func testEveryVerbHasHelpWithAnExampleAndNeedsNoBroker() throws {
        let verbs = try world.cli("--help").output.matches(of: /\n  ([a-z-]+(?: [a-z-]+)?)  +[A-Z]/).map {
            String($0.1)
        }
        XCTAssertTrue(verbs.contains("access-key issue") && verbs.contains("call"))
        for verb in verbs {
            let help = try World.succeeded(world.attempt(verb.fields(separatedBy: " ") + ["--help"]), [verb]).output
            assertContains(help, "Usage: appkinetics \(verb)")
            assertContains(help, "Example:\n  ")
        }
    }

    func testWrongUsageExitsWithTwoAndSuggestsTheNearest() throws {
        try expectRefusal("staus", is: "invalidArgument", saying: "Did you mean \"status\"?", status: 2)
        try expectRefusal("app", "regster", is: "invalidArgument", saying: "Did you mean \"app register\"?", status: 2)
        try expectRefusal(
            "call", "--as", "a", "s", "m", "--atach", "x", is: "invalidArgument", saying: "Did you mean \"--attach\"?",
            status: 2)
        try expectRefusal("call", "s", "m", is: "invalidArgument", saying: "--as BUNDLE is missing", status: 2)
        try expectRefusal(
            "call", "--as", "a", "s", "m", "--timeout", "soon", is: "invalidArgument", saying: "number of seconds",
            status: 2)
    }

    func testBadInputNamesItsCause() throws {
        try world.startBroker()
        try world.addApp(consumer)
        try expectRefusal("app", "register", "--bundle-id", "../up", is: "invalidArgument", saying: "not a bundle ID")
        try expectRefusal(
            "app", "register", "--bundle-id", provider, "--", "no-such-program", is: "fileNotFound",
            saying: "no-such-program")
        try expectRefusal(
            "access-key", "issue", provider, "--user", World.user, is: "applicationNotFound", saying: provider)
        try expectRefusal(
            "call", "--as", consumer, testService, "m", "{\"a\": 1,\n \"b\": oops}", is: "invalidParams",
            saying: "line 2")
        try expectRefusal(
            "call", "--as", consumer, testService, "m", "-", input: String(repeating: "[", count: 100_000),
            is: "limitExceeded", saying: "64 levels")
        try expectRefusal(
            "call", "--as", consumer, "--to", provider, testService, "m", is: "applicationNotFound", saying: provider)
        try expectRefusal("files", "--as", consumer, "get", "absent", is: "fileNotFound", saying: "absent")
    }

    func testRegisteringAgainKeepsWhatIsNotGiven() throws {
        try world.startBroker()
        try world.addApp(provider, "--provides", "com.example.a", "--provides", "com.example.b@2", "--", "cat", "-")
        try world.cli("app", "register", "--bundle-id", provider, "--provides", "com.example.c")
        var shown = try world.cli("--json", "app", "show", provider).json
        XCTAssertEqual(shown["services"], [["id": "com.example.c", "version": "1.0.0.0"]])
        XCTAssertEqual(
            [shown["handler"], shown["folder"], shown["activated"]],
            [["/usr/bin/cat", "-"], .string(world.folder), true])
        try world.cli("app", "register", "--bundle-id", provider, "--exec", "/bin/sh")
        shown = try XCTUnwrap(world.cli("app", "list", "--json").json[0])
        XCTAssertEqual(
            [shown["handler"], shown["executable"], shown["services"]?[0]?["id"]], [.null, "/bin/sh", "com.example.c"])
    }

    func testSecureFilesGoInAndComeOutAndOverwriteNothing() throws {
        try world.startBroker()
        try world.addApp(consumer)
        let odd = String(native: [0x1B, 0x5B, 0xFE])
        let contents = randomBytes(100_000)
        try world.write(odd, contents)
        try world.cli("files", "--as", consumer, "put", odd, "a/b/")
        XCTAssertEqual(
            try world.cli("files", "--as", consumer, "ls", "--json").json.array?.map { $0["path"] },
            ["a", "a/b", .string("a/b/" + odd)])
        XCTAssertFalse(try world.cli("files", "--as", consumer, "ls").output.utf8.contains(0x1B))

        try world.write("copy", [1])
        try expectRefusal("files", "--as", consumer, "get", "a/b/" + odd, "copy", is: "fileExists", saying: "--force")
        try world.cli("files", "--as", consumer, "get", "a/b/" + odd, "copy", "--force")
        XCTAssertEqual(try world.read("copy"), contents)
        try expectRefusal("files", "--as", consumer, "rm", "a", is: "folderNotEmpty", saying: "--recursive")
        try world.cli("files", "--as", consumer, "rm", "a/b/" + odd)
        XCTAssertEqual(try world.cli("files", "--as", consumer, "ls", "a/b", "--json").json, [])
    }

    func testRunEndsAllThatItLaunchedAndLeavesNothing() throws {
        let before = try Files.list(world.folder)
        let script = """
            appkinetics app register --bundle-id a.b --provides a.b -- sh -c 'setsid sleep 1000 >/dev/null 2>&1 & cat' >/dev/null
            appkinetics activate --as a.b --user u@example.com <<<"$(appkinetics access-key issue a.b --user u@example.com)" >/dev/null
            appkinetics call --as a.b a.b m 7; exit 3
            """
        let ending = try world.attempt(
            ["run", "--dev", "--", "bash", "-ec", script],
            variables: ["PATH": "/usr/bin:/bin", "APPKINETICS_ASKPASS": nil])
        XCTAssertEqual([ending.output, ending.errors], ["7\n", ""])
        XCTAssertEqual(ending.status, .exited(3))
        XCTAssertEqual(ProcessID.children, [])
        XCTAssertEqual(try Files.list(world.folder), before)
    }

    func testRunPassesSignalsOnAndKeepsANamedHome() throws {
        let running = try world.start([
            "appkinetics", "run", "--home", "kept", "--", "sh", "-c",
            "appkinetics app register --bundle-id a.b; exec sleep 1000",
        ])
        try running.awaitLine("Registered a.b.")
        XCTAssertEqual(try running.finish(after: SIGTERM).code, 128 + SIGTERM)
        XCTAssertEqual(ProcessID.children, [])
        assertContains(try world.cli("run", "--home", "kept", "--", "appkinetics", "app", "list").output, "a.b")
    }

    func testDevelopmentModeActivatesByItselfAndIsRefusedOnARealHome() throws {
        try world.cli(
            "run", "--dev", "--", "sh", "-ec", "appkinetics app register --bundle-id a.b; appkinetics files --as a.b ls"
        )
        XCTAssertEqual(world.prompts, [])
        try world.cli("run", "--home", "real", "--", "true")
        try expectRefusal(
            "run", "--dev", "--home", "real", "--", "true", is: "brokerUnavailable", saying: "refused on a real home")
        assertContains(
            try world.start(["appkineticsd", "--dev"], variables: ["APPKINETICS_HOME": nil]).finish().errors,
            "refused on a real home")
    }
}
