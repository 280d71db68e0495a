import AppKinetics
import KineticsSystem
import TestSupport
import XCTest

/// A home that has never been used.
final class FirstAppTests: ProductTestCase {
    func testTheReadmeGoesToAFirstCallWithOnePrompt() throws {
        let readme = String(decoding: try world.read(Checkout.root + "/README.md"), as: UTF8.self)
        let commands = readme.matches(of: /\n(appkinetics (?:app add|call) .*)/).map { String($0.1) }
        XCTAssertEqual(commands.count, 2)
        try world.startBroker(development: false)
        let output = try world.shell("cd \(Checkout.root.shellWord)\n" + commands.joined(separator: "\n")).output
        assertContains(output, #"{"text":"hello"}"#)
        XCTAssertEqual(world.prompts.count, 1)
        for part in ["com.example.echo", "com.example.shell", "Runs: /", "choose the AppKinetics password"] {
            assertContains(world.prompts[0], part)
        }
        XCTAssertEqual(try world.summary(of: "com.example.echo")["user"], "user@localhost")
    }

    func testATerminalShowsEachPowerOnALineOfItsOwn() throws {
        try world.startBroker(development: false)
        let terminal = try PseudoTerminal()
        let words = ["appkinetics", "app", "add", "--bundle-id", provider, "--scheme", "notes", "--", "cat", "a\nb"]
        let command = try terminal.start(words, in: world)
        try terminal.answer("for all your apps: ", with: World.password)
        try terminal.answer(": ", with: World.password)
        XCTAssertEqual(try command.finish().code, 0)
        assertContains(terminal.transcript, "\n  URL schemes: notes.\r\n")
        assertContains(terminal.transcript, #"cat 'a\nb', as a handler"#)
    }

    func testADevelopmentHomeAsksNothing() throws {
        try world.startBroker()
        try world.cli("app", "add", "--bundle-id", provider, "--provides", testService, "--", "cat")
        XCTAssertEqual(try world.cli("call", "--as", provider, testService, "any", "1").json, 1)
        XCTAssertEqual(world.prompts, [])
    }

    func testInspectReadsAnAppFileWithoutABroker() throws {
        try world.script("app/run", "cat")
        let text =
            #"{"bundleID": "a.b", "version": "1.10", "worker": ["run", "-v"], "sandbox": {"allow": ["read=fonts"]}}"#
        let app = try world.cli("app", "inspect", world.install("app/app.json", text), "--json").json
        let folder = try Path.resolved(world.folder + "/app")
        XCTAssertEqual(app["version"], "1.10")
        XCTAssertEqual(app["handler"], [.string(folder + "/run"), "-v"])
        XCTAssertEqual(app["sandbox"], ["allow": [.string("read=\(folder)/fonts")]])
    }
}

final class AppAddTests: PasswordTestCase {
    @discardableResult
    private func writeApp(_ more: String = "", answering answer: String = "1") throws -> String {
        try world.install("app/handler", "#!/bin/sh\necho \(answer)\n", mode: 0o755)
        return try world.install(
            "app/app.json",
            #"{"bundleID": "\#(provider)", "handler": "handler", "provides": ["\#(testService)"]\#(more)}"#)
    }

    private func answer() throws -> Value { try world.cli("call", "--as", consumer, testService, "any").json }

    func testUpgradeKeepsTheDataAndAsksOnlyForMore() throws {
        try world.cli("app", "add", writeApp(#", "schemes": ["old"], "version": 1"#))
        XCTAssertEqual(try world.summary(of: provider)["user"], .string(World.user))
        try world.cli("files", "--as", provider, "put", "-", "note", input: "kept")
        XCTAssertEqual(try answer(), 1)
        XCTAssertEqual(world.prompts.count, 1)

        try world.cli("app", "add", writeApp(#", "version": 2, "name": "New""#, answering: "2"))
        XCTAssertEqual(try answer(), 2)
        XCTAssertEqual(try world.summary(of: provider)["urlSchemes"], [])
        XCTAssertEqual(world.prompts.count, 1)

        try world.cli("app", "add", writeApp(#", "schemes": ["new"]"#))
        XCTAssertEqual(
            world.prompts.dropFirst(),
            ["Let the app \(provider) do more? URL schemes: new. To approve, enter the AppKinetics password:"])
        XCTAssertEqual(try world.cli("files", "--as", provider, "get", "note").output, "kept")
    }

    func testARefusalOrAWrongPasswordChangesNothing() throws {
        let definition = #"{"service-id": "\#(testService)", "version": "2", "methods": {"any": {}}}"#
        try world.install("app/service.json", definition)
        let file = try writeApp(#", "definitions": ["service.json"]"#)
        let refusing = ["APPKINETICS_ASKPASS": try world.script("refuse", "exit 1")]
        try expectRefusal("app", "add", file, variables: refusing, is: "promptCancelled", saying: "cancelled")
        try expectRefusal("app", "add", file, variables: answering("wrong"), is: "wrongPassword", saying: "wrong")
        XCTAssertEqual(try world.cli("app", "list", "--json").json.array?.count, 1)
        XCTAssertFalse(try world.cli("service", "list").output.contains(testService))

        try expectRefusal("app", "add", "app/service.json", is: "invalidArgument", saying: "is a service definition")
        let app = try world.cli("app", "add", file, "app/service.json", "--json").json
        try expectRefusal(
            "call", "--as", consumer, provider, "any", is: "serviceNotFound", saying: "provides: \(testService)")
        XCTAssertEqual(app["services"], [["id": .string(testService), "version": "2"]])
        try expectRefusal("call", "--as", consumer, testService, "other", is: "methodNotFound", saying: "other")
    }

    func testASecondTryShowsTheWholeQuestionAgain() throws {
        let terminal = try PseudoTerminal()
        let command = try terminal.start(["appkinetics", "app", "add", writeApp()], in: world)
        for password in ["wrong", World.password] {
            try terminal.answer("enter the AppKinetics password: ", with: password)
        }
        XCTAssertEqual(try command.finish().code, 0)
        XCTAssertEqual(terminal.transcript.ranges(of: "Provides: \(testService).").count, 2)
    }

    func testWhatIsWrongIsFoundBeforeThePrompt() throws {
        try world.cli("app", "register", "--bundle-id", consumer, "--scheme", "taken")
        let good = try world.install("good.json", #"{"bundleID": "com.example.good"}"#)
        try expectRefusal(
            "app", "add", good, writeApp(#", "schemes": ["Taken"]"#), is: "notAllowed", saying: "belongs to \(consumer)"
        )
        try expectRefusal("app", "add", good, good, is: "invalidArgument", saying: "Two of the files")
        try expectRefusal(
            "app", "add", writeApp(#", "provide": []"#), is: "invalidArgument", saying: #"Did you mean "provides""#)
        try expectRefusal("app", "add", good, "--user", "nobody", is: "invalidArgument", saying: "email address")
        try expectRefusal(
            "app", "add", good, "--background", "soon", is: "invalidArgument", saying: "90m", status: 2)
        try world.install("bare", "echo 1\n", mode: 0o755)
        let bare = try world.install("bare.json", #"{"bundleID": "a.b", "handler": "bare"}"#)
        assertContains(try world.cli("app", "inspect", bare).errors, "does not start with a #! line")
        try expectRefusal("app", "register", good, is: "invalidArgument", saying: "app add", status: 2)
        XCTAssertEqual(world.prompts, [])
        XCTAssertEqual(try world.cli("app", "list", "--json").json.array?.count, 1)
    }

    func testAnAppThatWasOnlyRegisteredIsFinished() throws {
        try world.cli("app", "register", "--bundle-id", provider, "--provides", testService, "--", "echo", "3")
        try world.cli("app", "add", "--bundle-id", provider)
        assertContains(try XCTUnwrap(world.prompts.first), "echo 3")
        XCTAssertEqual(try answer(), 3)
    }

    func testDiscoveryGivesTheIcon() async throws {
        let icon = try Path.resolved(world.install("app/icon.svg", "<svg/>"))
        try world.cli("app", "add", writeApp(#", "icon": "icon.svg", "name": "Notes""#))
        let app = try await world.open(consumer)
        expect(try await app.providers(of: testService).map(\.icon), [icon])
        XCTAssertNotNil(try world.cli("app", "list").output.firstMatch(of: /com.example.provider +Notes +activated/))
    }

    func testAppThatIsWipedDuringItsUpgradeIsAskedAboutAsANewOne() throws {
        let askpass = try world.script(
            "wiping",
            """
            [ -e prompts ] || appkinetics app wipe \(consumer) --yes >/dev/null
            printf '%s\\n' "$1" | head -n 1 >>prompts
            echo \(World.password.shellWord)
            """)
        try world.forgetPrompts()
        let ending = try world.cli(
            "app", "add", "--bundle-id", consumer, "--scheme", "new", variables: ["APPKINETICS_ASKPASS": askpass])
        XCTAssertEqual(ending.output, "Added \(consumer).\n")
        XCTAssertEqual(world.prompts.map { $0.hasPrefix("Add the app") }, [false, true])
        XCTAssertEqual(try world.summary(of: consumer)["activated"], true)
    }

    func testBackgroundWorkTakesOneStepAndComesBackAfterAReboot() async throws {
        let program = World.program("test-app")
        try world.cli(
            "app", "add", "--bundle-id", provider, "--provides", testService, "--exec", program, "--background", "2h")
        try world.cli("app", "add", "--bundle-id", consumer, "--background", "1d")
        XCTAssertEqual(try world.audit("permissionSigned").map { $0["app"]?.string }, [provider, consumer])
        assertContains(world.prompts[1], "for 1 day after")
        func callWhileLocked() throws {
            try world.cli("lock")
            let reply = try world.cli(
                "call", "--background", "--as", consumer, testService, "echo", "4", variables: unattended)
            XCTAssertEqual(try reply.json, 4)
        }
        try callWhileLocked()

        try world.cli("app", "stop", provider)
        try world.cli("app", "stop", "org.appkinetics.agent")
        try world.stopBroker()
        try world.home.removeVolatileFiles()
        try world.startBroker(development: false)
        try world.cli("unlock")
        try await eventually("both have been opened") {
            let keys = (try? Files.list(world.home.volatileFolder() + "/background")) ?? []
            return try await world.status().apps.count == 1 && keys == [consumer, provider]
        }
        try callWhileLocked()

        try world.cli("app", "add", "--bundle-id", consumer, "--background", "0")
        try expectRefusal("files", "--background", "--as", consumer, "ls", is: "locked", saying: "does not allow")
    }
}
