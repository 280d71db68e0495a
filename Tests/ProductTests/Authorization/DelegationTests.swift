import AppKinetics
import KineticsContainer
import KineticsProtocol
import KineticsSystem
import XCTest

final class DelegationTests: PasswordTestCase {
    override var hasFullCostKeyring: Bool { true }

    private func keyHolders() async throws -> [String] {
        try await world.status().apps.filter(\.holdsGroupKey).map(\.bundleID)
    }

    func testThreeAppsStartWithOnePromptInAll() throws {
        let names = ["a", "b", "c"].map { "com.example.\($0)" }
        for name in names { try world.addApp(name, "--exec", World.program("test-app")) }
        try world.cli("lock")
        let apps = try names.map { try world.start(["test-app"], variables: ["APPKINETICS_APP": $0]) }
        for app in apps { try app.awaitLine("event authorized") }
        XCTAssertEqual(world.prompts.count, 1)
    }

    func testEachDelegateStandsInForTheLastWithTheSamePassword() async throws {
        let broken = try world.script("broken", "exit 1")
        try world.addApp("com.example.first", "--exec", World.program("test-app"))
        try world.addApp("com.example.second", "--exec", broken)
        try world.addApp("com.example.third")
        try world.cli(
            "policy", "set", "authDelegates", #"["com.example.first", "com.example.second", "com.example.third"]"#)
        for (expected, thenRemove) in [
            ("com.example.first", true), ("com.example.third", true), (Product.agentID, false),
        ] {
            try world.cli("lock")
            try assertNoteOpens()
            expect(try await keyHolders(), [expected])
            if thenRemove { try world.cli("app", "remove", expected) }
        }
        XCTAssertEqual(world.prompts.count, 3)

        try world.cli("policy", "set", "selfAuthFallback", "false")
        try expectNoteShut(is: "delegateUnavailable", saying: "policy set selfAuthFallback true")
        try world.cli("policy", "set", "selfAuthFallback", "true")
        try assertNoteOpens()
    }

    func testDelegateCanBeTheFirstAppOfAHomeWithNoFallback() async throws {
        try world.cli("reset", "--yes")
        try world.cli(
            "policy", "apply",
            world.write("policy", #"{"authDelegates": ["\#(provider)"], "selfAuthFallback": false}"#.utf8))
        try world.addApp(provider)
        try world.activate(consumer)
        expect(try await keyHolders(), [provider])
    }

    func testDelegatesOwnScreenComesFirst() async throws {
        try world.addApp(provider, "--exec", World.program("authenticator"))
        try world.cli("policy", "set", "authDelegates", "[\"\(provider)\"]")
        try world.cli("lock")
        let terminal = try PseudoTerminal()
        let authenticator = try terminal.start([World.program("authenticator")], in: world)
        try terminal.answer("password for \(provider): ", with: World.password)
        try authenticator.awaitLine("Signed in.")
        try world.cli("lock")
        try authenticator.awaitLine("Locked.")
        let reading = try world.start(["appkinetics", "files", "--as", consumer, "get", "note"])
        try terminal.awaitText("Example Corp")
        try terminal.answer("password for \(consumer): ", with: World.password)
        XCTAssertEqual(try reading.finish().output, "kept")
        XCTAssertEqual(world.prompts, [])
    }

    func testRealPinentryAsksWhenNoWaitingProcessCan() async throws {
        try XCTSkipIf(Path.program(named: "pinentry-tty") == nil, "pinentry-tty is not installed.")
        let terminal = try PseudoTerminal()
        try await world.killProcesses(of: Product.agentID)
        _ = try world.start(
            ["appkinetics", "agent"], variables: ["APPKINETICS_PINENTRY": "pinentry-tty", "GPG_TTY": terminal.path])
        try await eventually("the agent is there") { try await !world.pids(of: Product.agentID).isEmpty }
        let awkward = "100% é \\n"
        try world.cli("passwd", variables: answering(World.password, awkward))
        try world.cli("lock")

        let reading = try world.start(["appkinetics", "files", "--as", consumer, "get", "note"], variables: unattended)
        for typed in ["mistyped", awkward] {
            try terminal.awaitText("password for \(consumer)")
            try terminal.awaitText("Password:")
            try await eventually("pinentry has turned echo off") { !terminal.echoes }
            try terminal.type(typed + "\n")
        }
        XCTAssertEqual(try reading.finish().output, "kept")
        assertContains(terminal.transcript, "That password is wrong")
    }

    // Fault 15.
    func testTenWaitingProcessesRaiseOnePromptAndShareItsFate() async throws {
        try world.shell("mkfifo answer")
        let askpass = try world.script(
            "slow", "echo asked >>prompts; read line <answer; [ -n \"$line\" ] && echo \"$line\"")
        func tenWaiters() async throws -> [RunningProcess] {
            try world.cli("lock")
            try world.forgetPrompts()
            // Nine are known to have joined, as each is told that it waits. The tenth can ask.
            var waiters = try (0..<9).map { _ in try startUnattended("files", "--as", consumer, "ls") }
            waiters.append(
                try world.start(
                    ["appkinetics", "--json", "files", "--as", consumer, "ls"],
                    variables: ["APPKINETICS_ASKPASS": askpass]))
            try await eventually("the prompt is up") { !world.prompts.isEmpty }
            return waiters
        }
        let fates: [(String, () async throws -> Void)] = [
            ("promptCancelled", { try self.world.shell("echo >answer") }),
            ("delegateUnavailable", { try await self.world.killProcesses(of: Product.agentID) }),
            ("\"note\"", { try self.world.shell("echo '\(World.password)' >answer") }),
        ]
        for (outcome, act) in fates {
            let waiters = try await tenWaiters()
            try await act()
            for waiter in waiters { assertContains(try waiter.finish().output, outcome) }
            XCTAssertEqual(world.prompts.count, 1)
            expect(try await world.status().locked, outcome != "\"note\"")
        }
    }

    // Fault 19.
    func testEveryCallWorksOnceAuthorizedAndNoRequestComesBefore() async throws {
        try world.addApp(provider, "--exec", World.program("test-app"), "--provides", testService)
        let app = try await world.open(consumer)
        for round in Int64(1)...3 {
            try world.cli("lock")
            let starting = try world.start(["test-app"], variables: unattended)
            try await eventually("it waits for the password") { try await !world.pids(of: provider).isEmpty }
            let early = Task {
                try await app.ask("forward", ["to": .string(provider), "method": "echo", "params": .integer(round)])
                    .params
            }
            try world.cli("unlock")
            expect(try await early.value, .integer(round))
            try starting.awaitLine("event authorized")
            try await world.killProcesses(of: provider)
        }
    }

    func testOpenPromptSurvivesABrokerRestart() async throws {
        try world.cli("lock")
        let terminal = try PseudoTerminal()
        let reading = try terminal.start(["appkinetics", "files", "--as", consumer, "get", "note"], in: world)
        try terminal.awaitText("password for \(consumer): ")
        try world.restartBroker()
        try terminal.type(World.password + "\n")
        XCTAssertEqual(try reading.finish().output, "kept")
    }

    func testAfterOneUnlockACallFromCronLaunchesAScriptProvider() throws {
        try world.addApp(provider, "--provides", testService, "--", "cat")
        try world.cli("lock")
        try world.cli("unlock")
        let bare = [
            "env", "-i", "APPKINETICS_HOME=\(world.home.root ?? "")", World.program("appkinetics"), "call", "--as",
            consumer, testService, "any", "5",
        ]
        XCTAssertEqual(try world.start(bare).finish().output, "5\n")
        XCTAssertEqual(world.prompts.count, 1)
    }

    func testOneAppsSecretDoesNotOpenAnothersContainer() throws {
        try world.addApp(provider)
        let groupKey = try XCTUnwrap(
            Keyring.read(from: world.home.data + "/keyring")?.password?.open(with: World.password))
        let secret = try groupKey.unlockSecret(for: provider)
        XCTAssertNoThrow(try Container(bundleID: provider, in: world.home).open(with: secret))
        XCTAssertThrowsError(try Container(bundleID: consumer, in: world.home).open(with: secret))
    }
}
