import AppKinetics
import KineticsProtocol
import KineticsSystem
import XCTest

final class PasswordTests: PasswordTestCase {
    override var hasFullCostKeyring: Bool { true }

    func testChangedPasswordOpensEverythingAndTheOldOneNothing() throws {
        try expectRefusal("passwd", variables: answering("not it", "brand new"), is: "wrongPassword", saying: "wrong")
        try expectRefusal(
            "passwd", variables: answering(World.password, "abc"), is: "passwordRejected", saying: "at least 4")
        try world.cli("passwd", variables: answering(World.password, "brand new"))
        try world.cli("lock")
        try expectNoteShut(is: "wrongPassword", saying: "wrong")
        try assertNoteOpens(variables: answering("brand new"))
    }

    func testTightenedRulesForceAChangeAtTheNextUnlock() throws {
        try world.cli("policy", "set", "passwordNeedsDigit", "true")
        try world.cli("lock")
        try expectNoteShut(is: "passwordRejected", saying: "a digit")
        try assertNoteOpens(variables: answering(World.password, "now with 1"))
        try world.cli("lock")
        try assertNoteOpens(variables: answering("now with 1"))
    }

    func testWrongPasswordLimitSurvivesRestartsAndAKilledPrompter() async throws {
        let running = try world.addProvider()
        try world.cli("policy", "set", "maxWrongPasswords", "3")
        try world.cli("lock")
        let wrong = try answering("not it")
        try expectNoteShut(variables: wrong, is: "wrongPassword", saying: "wrong")
        // The delegate dies as soon as the attempt has been counted, before it can report on it.
        let tap = try Tap(world: world)
        let agent = Guarded<Int32>(0)
        defer { tap.close() }
        try await world.killProcesses(of: Product.agentID)
        let doomed = try world.start(["appkinetics", "agent"], variables: ["APPKINETICS_HOME": tap.home.root])
        agent.withLock { $0 = doomed.pid }
        tap.onMessage.withLock { $0 = { if $0 == "beginAttempt" { kill(agent.value, SIGKILL) } } }
        try await eventually("the agent is there") { try await !world.pids(of: Product.agentID).isEmpty }
        try expectNoteShut(variables: wrong, is: "delegateUnavailable", saying: "exited")
        // As after a restart of the machine.
        try world.stopBroker(SIGKILL)
        try world.home.removeVolatileFiles()
        try world.startBroker(development: false)
        try expectRefusal("unlock", variables: wrong, is: "lockedOut", saying: "3 wrong passwords")
        try running.awaitLine("event notAuthorized lockedOut")
        try expectNoteShut(is: "lockedOut", saying: "appkinetics recover")
        try world.cli("recover", "--as", consumer, input: world.cli("app", "unlock-key", consumer).output)
        try assertNoteOpens()
    }

    func testRecoveryCodeResetsAForgottenPasswordAndIsNotOnDisk() throws {
        try expectRefusal("recover", input: "AAAAA", is: "invalidRecoveryCode", saying: "No recovery code")
        let stale = try world.cli("recovery-code", "create").output
        let code = try world.cli("recovery-code", "create").output
        XCTAssertEqual(world.prompts.count, 2)
        for path in try world.files(under: world.home.data) {
            XCTAssertNil(Data(try world.read(path)).range(of: Data(code.trimmed.replacing("-", with: "").utf8)))
        }
        try world.cli("policy", "set", "maxWrongPasswords", "1")
        try world.cli("lock")
        try expectNoteShut(variables: answering("forgotten"), is: "lockedOut", saying: "recover")
        try expectRefusal("recover", input: stale, is: "invalidRecoveryCode", saying: "is wrong")
        try world.cli("recover", input: code.lowercased(), variables: answering("remembered"))
        try world.cli("lock")
        try assertNoteOpens(variables: answering("remembered"))
    }

    func testResetSetsTheOldDataAsideWhole() throws {
        let folder = try XCTUnwrap(world.cli("reset", "--yes", "--json").json["setAside"]?.string)
        try world.activate(consumer, variables: answering("another one"))
        try expectNoteShut(is: "fileNotFound", saying: "note")
        try world.stopBroker()
        try world.shell("mkdir old; mv \(folder) old/data")
        let script =
            "appkinetics app register --bundle-id $0; appkinetics access-key issue $0 --user a@b | appkinetics activate --as $0 --user a@b; appkinetics files --as $0 get note"
        XCTAssertTrue(
            try world.cli("run", "--home", "old", "--", "sh", "-ec", script, consumer).output.hasSuffix("\nkept"))
    }

    func testNoPasswordPolicyAuthorizesAutonomouslyUntilItIsTurnedOff() async throws {
        try world.cli("policy", "set", "requirePassword", "false", variables: unattended)
        try expectRefusal(
            "policy", "set", "authDelegates", "[\"a.b\"]", is: "invalidArgument", saying: "cannot be combined")
        try expectRefusal("lock", is: "notAllowed", saying: "no password")
        try await world.killProcesses(of: Product.agentID)
        XCTAssertEqual(try world.cli("files", "--as", consumer, "get", "note", "--background").output, "kept")
        XCTAssertEqual(world.prompts, [])

        try world.cli("policy", "set", "requirePassword", "true", variables: answering("back again"))
        try world.cli("lock")
        try expectRefusal("files", "--as", consumer, "ls", "--background", is: "locked", saying: "background")
        try expectNoteShut(is: "wrongPassword", saying: "wrong")
        try assertNoteOpens(variables: answering("back again"))
    }

    func testReauthenticationAsksUnlessWithinItsGracePeriod() async throws {
        let asked = Guarded<[String]>([])
        let answer = Guarded<String?>(World.password)
        var options = AuthorizationOptions()
        options.prompter = { prompt in
            asked.withLock { $0.append(prompt.message) }
            return answer.value
        }
        let app = try await world.open(consumer, options: options)
        try await app.reauthenticate(because: "Pay 5 €")
        try await app.reauthenticate(gracePeriod: .seconds(3600))
        XCTAssertEqual(asked.value.map { $0.contains("Pay 5 €") && $0.contains(consumer) }, [true])
        answer.withLock { $0 = nil }
        await expectError(.promptCancelled) { try await app.reauthenticate(gracePeriod: .nanoseconds(1)) }
        answer.withLock { $0 = "not it" }
        await expectError(.wrongPassword) { try await app.reauthenticate() }
    }

    func testDataLeakagePolicyGovernsEveryWayInAndOut() async throws {
        let outside = try world.write("outside", [1])
        try world.addApp(
            provider, "--provides", testService, "--", "sh", "-c",
            #"[ $APPKINETICS_METHOD = quiet ] || echo x >"$APPKINETICS_OUTBOX/x""#)
        try world.cli("policy", "set", "preventDataLeakageOut", "true")
        var app = try await world.open(consumer)
        let note = try await app.files.attachment(at: "note")
        await expectError(.notAllowed, saying: "LeakageOut") {
            try await app.files.export(note, to: world.folder + "/leak")
        }
        await expectError(.notAllowed, saying: "LeakageOut") { try await app.ask("quiet", attaching: [note]) }
        try expectNoteShut(is: "notAllowed", saying: "LeakageOut")
        try expectRefusal("files", "--as", consumer, "get", "note", "leak", is: "notAllowed", saying: "LeakageOut")
        try expectRefusal(
            "call", "--as", consumer, testService, "give", "--save", "leak", is: "notAllowed", saying: "LeakageOut")
        XCTAssertFalse(Files.exists(world.folder + "/leak"))
        try await app.files.importFile(outside, to: "allowed")

        try world.cli("policy", "apply", world.write("policy", #"{"preventDataLeakageIn": true}"#.utf8))
        app = try await world.open(consumer)
        await expectError(.notAllowed, saying: "LeakageIn") { try await app.files.importFile(outside, to: "x") }
        await expectError(.notAllowed, saying: "LeakageIn") { try await app.files.attachment(importing: outside) }
        await expectError(.notAllowed, saying: "LeakageIn") { try await app.ask("give") }
        try expectRefusal("files", "--as", consumer, "put", "outside", is: "notAllowed", saying: "LeakageIn")
        try expectRefusal("files", "--as", consumer, "put", "-", "x", is: "notAllowed", saying: "LeakageIn")
        try expectRefusal(
            "call", "--as", consumer, testService, "quiet", "--attach", "outside", is: "notAllowed", saying: "LeakageIn"
        )
        try assertNoteOpens()
    }

    func testConfigurationReachesTheAppWithAnEvent() async throws {
        let app = try await world.open(consumer)
        let events = app.events
        try world.cli(
            "policy", "set", "appConfig",
            #"{"\#(consumer)": {"config": "tenant=7", "servers": [{"server": "a.example.com", "port": 443}]}}"#)
        _ = await events.first { $0.kind == .configurationUpdate }
        XCTAssertEqual(
            [app.configuration.text, app.configuration.servers.first?.server], ["tenant=7", "a.example.com"])
    }
}
