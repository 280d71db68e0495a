import AppKinetics
import KineticsContainer
import KineticsProtocol
import KineticsSystem
import XCTest

final class ActivationTests: ProductTestCase {
    override func setUp() async throws {
        try await super.setUp()
        try world.startBroker(development: false)
        try world.cli("app", "register", "--bundle-id", consumer)
    }

    private func expectKeyRefused(_ key: String, user: String = World.user, saying cause: String, line: UInt = #line)
        throws
    {
        try expectRefusal(
            "activate", "--as", consumer, "--user", user, input: key, is: "invalidAccessKey", saying: cause, line: line)
    }

    func testKeyWorksOnceInAnyCaseAndIsStoredHashed() throws {
        let key = try world.accessKey(for: consumer)
        XCTAssertNotNil(key.wholeMatch(of: /[0-9A-Z]{5}-[0-9A-Z]{5}-[0-9A-Z]{5}\n/))
        let bare = key.trimmed.replacing("-", with: "")
        try world.cli(
            "activate", "--as", consumer, "--user", " User@Example.com", input: "\u{FEFF} \(bare.lowercased()) \r\n")
        try expectKeyRefused(key, saying: "already been used")
        for path in try world.files(under: world.home.data) {
            for form in [key.trimmed, bare] {
                XCTAssertNil(Data(try world.read(path)).range(of: Data(form.utf8)), path)
            }
        }
    }

    func testKeyIsBoundToItsAppUserAndTime() throws {
        try world.cli("app", "register", "--bundle-id", provider)
        try expectKeyRefused(world.accessKey(for: provider), saying: "is wrong")
        try expectKeyRefused(world.accessKey(for: consumer), user: "other@example.com", saying: "another user")
        try expectKeyRefused(
            world.cli("access-key", "issue", consumer, "--user", World.user, "--expires-in", "0").output,
            saying: "has expired")
        try expectKeyRefused("nonsense", saying: "three groups")
        XCTAssertEqual(world.prompts, [])
        XCTAssertEqual(try Files.list(world.home.containers), [])
    }

    func testWrongGuessesAreSlowedEvenAcrossARestart() throws {
        let key = try world.accessKey(for: consumer)
        for _ in 0..<3 { try expectKeyRefused("AAAAA-AAAAA-AAAAA", saying: "is wrong") }
        try world.restartBroker()
        try expectKeyRefused(key, saying: "too many wrong access keys")
        try world.activate(consumer)
    }

    func testCancelledPromptSpendsNoKey() throws {
        let key = try world.accessKey(for: consumer)
        try expectRefusal(
            "activate", "--as", consumer, "--user", World.user, input: key, variables: ["APPKINETICS_ASKPASS": "false"],
            is: "promptCancelled", saying: "cancelled")
        try world.cli("activate", "--as", consumer, "--user", World.user, input: key)
    }

    func testOnePasswordOpensEveryAppAndAWrongOneOpensNone() async throws {
        try world.activate(consumer)
        try world.addApp(provider, "--provides", testService, "--", "cat")
        try world.cli("files", "--as", consumer, "put", "-", "note", input: "kept")
        XCTAssertEqual(world.prompts.count, 1)
        try await world.killProcesses(of: Product.agentID)

        let wrong = try world.askpass(answering: ["not the password"])
        try expectRefusal(
            "files", "--as", consumer, "get", "note", variables: ["APPKINETICS_ASKPASS": wrong], is: "wrongPassword",
            saying: "password is wrong")
        expect(try await world.status().locked, true)
        XCTAssertEqual(try world.cli("files", "--as", consumer, "get", "note").output, "kept")
        XCTAssertEqual(try world.cli("call", "--as", consumer, testService, "any", "2").output, "2\n")
        XCTAssertEqual(world.prompts.count, 3)
    }

    func testBrokerRestartAsksForNoPassword() throws {
        try world.activate(consumer)
        for signal in [SIGKILL, SIGTERM] {
            try world.restartBroker(signal)
            try world.cli("files", "--as", consumer, "ls")
        }
        XCTAssertEqual(world.prompts.count, 1)
    }

    func testTerminalAsksWithEchoOffAndRestoresIt() async throws {
        let terminal = try PseudoTerminal()
        let activation = try terminal.start(
            ["appkinetics", "activate", "--as", consumer, "--user", World.user], in: world)
        try terminal.answer("access key: ", with: world.accessKey(for: consumer).trimmed)
        try terminal.answer("apps: ", with: "first attempt")
        try terminal.answer("again: ", with: "second attempt")
        try terminal.awaitText("did not match")
        try terminal.answer("apps: ", with: World.password)
        try terminal.answer("again: ", with: World.password)
        try terminal.answer("Make one now? [y/N] ", with: "y")
        try terminal.awaitText("away from this machine: ")
        XCTAssertEqual(try activation.finish().code, 0)
        try await world.killProcesses(of: Product.agentID)

        let interrupted = try terminal.start(["appkinetics", "files", "--as", consumer, "ls"], in: world)
        try terminal.awaitText("password for \(consumer): ")
        XCTAssertFalse(terminal.echoes)
        try terminal.type("half\u{3}")
        XCTAssertNotEqual(try interrupted.finish().code, 0)
        XCTAssertTrue(terminal.echoes)

        let listing = try terminal.start(["appkinetics", "files", "--as", consumer, "ls"], in: world)
        try terminal.answer("password for \(consumer): ", with: "mistyped")
        try terminal.answer("is wrong. AppKinetics password for \(consumer): ", with: World.password)
        XCTAssertEqual(try listing.finish().code, 0)
        XCTAssertTrue(terminal.echoes)
        for typed in [World.password, "attempt", "mistyped"] { XCTAssertFalse(terminal.transcript.contains(typed)) }
    }

    func testCommandWithNobodyToAskWaitsForUnlock() async throws {
        try world.activate(consumer)
        try await world.killProcesses(of: Product.agentID)
        let waiting = try world.start(
            ["sh", "-c", "exec appkinetics files --as \(consumer) ls 2>&1"], variables: ["APPKINETICS_ASKPASS": nil])
        assertContains(try waiting.readLine(), "appkinetics unlock")
        try world.cli("unlock")
        XCTAssertEqual(try waiting.finish().code, 0)
    }

    func testRemovalKeepsTheContainerUnlessItIsWiped() throws {
        try world.activate(consumer)
        try world.cli("files", "--as", consumer, "put", "-", "note", input: "kept")
        try world.cli("app", "remove", consumer)
        try world.addApp(consumer)
        XCTAssertEqual(try world.cli("files", "--as", consumer, "get", "note").output, "kept")
        try world.cli("app", "remove", consumer, "--wipe")
        XCTAssertEqual(try Files.list(world.home.containers), [])
    }

    func testEitherCopyOfTheKeyringSufficesAndNoneIsEverMadeAnew() async throws {
        try world.activate(consumer)
        try world.write("home/data/keyring", "scribbled over".utf8)
        try await world.killProcesses(of: Product.agentID)
        try world.cli("files", "--as", consumer, "ls")
        try world.restartBroker()
        XCTAssertEqual(
            try Keyring.read(from: world.home.data + "/keyring"),
            try XCTUnwrap(Keyring.read(from: world.home.data + "/keyring.copy")))

        try world.shell("rm home/data/keyring*")
        try world.cli("files", "--as", consumer, "ls")
        try await world.killProcesses(of: Product.agentID)
        try expectRefusal("files", "--as", consumer, "ls", is: "damaged", saying: "keyring is missing")
    }

    // Fault 14.
    func testUnregisteredUnactivatedWrongAndRevokedClientsAreRefusedAndLogged() throws {
        func failure(of program: String = "test-app", as bundleID: String?) throws -> String {
            try world.start([program], variables: ["APPKINETICS_APP": bundleID]).finish().output
        }
        assertContains(try failure(as: nil), "error applicationNotFound")
        assertContains(try failure(as: "com.example.stranger"), "error applicationNotFound")
        try world.cli("app", "register", "--bundle-id", provider, "--exec", World.program("test-app"))
        assertContains(try failure(as: provider), "error notActivated")
        try world.activate(provider)
        try world.shell("cp \(World.program("test-app").shellWord) impostor")
        assertContains(try failure(of: world.folder + "/impostor", as: provider), "error wrongExecutable")

        let running = try world.start(["test-app"]).awaitLine("ready")
        try world.cli("app", "remove", provider)
        XCTAssertEqual(try running.finish().output.contains("event notAuthorized"), true)
        try world.cli("app", "register", "--bundle-id", provider, "--exec", World.program("test-app"))
        assertContains(try failure(as: provider), "error notActivated")

        let log = try XCTUnwrap(world.stopBroker()).errors.fields(separatedBy: "\n").filter { $0.hasPrefix("refused") }
            .joined()
        for cause in ["No app is registered for", "com.example.stranger", "not activated", "impostor"] {
            assertContains(log, cause)
        }
    }

    // Fault 14.
    func testAnotherAppsKeysOpenNothing() throws {
        try world.activate(consumer)
        try world.addApp(provider)
        try world.shell("cp home/data/containers/\(provider)/identity home/data/containers/\(consumer)/")
        try expectRefusal("files", "--as", consumer, "ls", is: "certificateNotFound", saying: "does not hold the key")
    }

    // Fault 14.
    func testAppSocketCannotAdminister() async throws {
        let stranger = try await BrokerLink.connect(to: world.home, asAdministrator: false, on: EventLoop.shared())
        await expectError(.notAllowed) { try await stranger.request(FetchStatus()) }

        try world.addProvider()
        try world.activate(consumer)
        let answer = try world.cli("call", "--as", consumer, testService, "administer").json
        XCTAssertEqual(answer, ["notAllowed", "notAllowed", "notAllowed", "notAllowed"])
    }

    func testRebuiltExecutableNeedsNoNewRegistration() throws {
        try world.shell(
            "mkdir v1 v2; cp \(World.program("test-app").shellWord) v1/app; cp v1/app v2/app; ln -s v1/app current")
        try world.addApp(provider, "--exec", "current")
        try world.shell("ln -sf v2/app current")
        try world.start([world.folder + "/current"]).awaitLine("ready")
        // The kernel names a program that was deleted while it ran "app (deleted)".
        try world.start(["sh", "-c", "exec 3<v2/app; rm v2/app; cp v1/app v2/app; exec /proc/self/fd/3"]).awaitLine(
            "ready")
    }

    func testProcessesThatHoldKeysCannotBeTraced() async throws {
        try XCTSkipIf(geteuid() == 0, "Root may look into any process.")
        let running = try world.addProvider()
        for pid in try await world.pids(of: Product.agentID) + [running.pid, world.status().pid] {
            XCTAssertThrowsError(try Files.open("/proc/\(pid)/environ", O_RDONLY))
        }
    }
}
