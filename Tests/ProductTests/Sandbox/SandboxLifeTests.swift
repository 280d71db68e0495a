import AppKinetics
import Foundation
import KineticsProtocol
import KineticsSystem
import XCTest

/// All that an app can do works from a sandbox too.
final class SandboxLifeTests: SandboxTestCase {
    func testCallsAttachmentsStreamsAndLanesGoOnThroughBrokerRestarts() async throws {
        try addTestApp()
        let app = try await world.open(consumer)
        try await app.ask("keep", attaching: [app.files.attachment(at: "note")], of: boxed)
        let process = try await connectedProcess()
        XCTAssertFalse(process.sharesMounts)
        expect(try await app.ask("fetch", "note", of: boxed).contentsByName, ["note": Data("kept".utf8)])
        expect(try await app.ask("administer", of: boxed).params, .array(Array(repeating: "notAllowed", count: 4)))

        var items = try await app.count(of: boxed).makeAsyncIterator()
        let lane = try await world.earnLane(for: app, to: boxed)
        XCTAssertFalse(lane.isShutDown)
        for (round, signal) in zip(Int64(0)..., [SIGKILL, SIGTERM]) {
            try world.restartBroker(signal)
            try await items.read(round * 2000..<(round + 1) * 2000)
            expect(try await app.ask("echo", 7, of: boxed).params, 7)
        }
        try await eventually("the new broker has given a lane") {
            try await app.ask("echo", of: boxed)
            return try await world.lanes(of: boxed) > 0
        }
        expect(try await connectedProcess(), process)
        XCTAssertEqual(try world.cli("files", "--as", boxed, "get", "note").output, "kept")
    }

    func testStopLockAndWipe() async throws {
        try addTestApp()
        try world.shell("\(call) echo")
        var process = try await connectedProcess()
        XCTAssertEqual(try world.cli("app", "stop", boxed, "--json").json["killed"], [])
        XCTAssertFalse(process.isRunning)
        XCTAssertEqual(try world.logs(of: boxed).last, "exited: It exited with status 0.")

        try world.cli("lock")
        try world.shell("\(call) echo")
        XCTAssertEqual(world.prompts.count, 1)
        process = try await connectedProcess()
        try world.cli("lock")
        try await eventually("it has heard of the lock") { try world.logs(of: boxed).last?.contains("locked") == true }
        try world.cli("app", "wipe", boxed, "--yes")
        XCTAssertFalse(process.isRunning)
        XCTAssertFalse(Files.exists(container))
    }

    func testWipeAndStopEndASandboxThatNeverConnectsAndIgnoresSignals() async throws {
        try addShell()
        let script =
            "trap '' TERM; cd \(container); echo ready; while :; do touch a$((n = n % 50 + 1)); done 2>/dev/null"
        for ending in ["stop \(boxed) --grace 0.1", "wipe \(boxed) --yes"] {
            let program = try world.start(["appkinetics", "app", "run", boxed, "--", script]).awaitLine("ready")
            try world.shell("appkinetics app \(ending)")
            XCTAssertEqual(try program.finish().code, 128 + SIGKILL)
        }
        XCTAssertFalse(Files.exists(container))
    }

    func testAppRunPassesOnStatusAndSignalsAndTakesTheSandboxWithIt() async throws {
        try addShell()
        XCTAssertEqual(try world.attempt(["app", "run", boxed, "--", "read n; exit $n"], input: "1\n").errors, "")
        let run = ["appkinetics", "app", "run", boxed, "--"]
        let catching = try world.start(run + ["trap 'exit 7' INT; echo ready; sleep 600 & wait"]).awaitLine("ready")
        XCTAssertEqual(try catching.finish(after: SIGINT).status, .exited(7))
        let plain = try world.start(run + ["echo ready; exec sleep 600"]).awaitLine("ready")
        XCTAssertEqual(try plain.finish(after: SIGTERM).status, .killed(signal: SIGTERM))

        let orphaning = try world.start(run + ["setsid sleep 600 & echo ready; wait"]).awaitLine("ready")
        orphaning.signal(SIGKILL)
        // The output ends only when the last process that has it is gone.
        XCTAssertThrowsError(try orphaning.readLine()) { assertContains("\($0)", "ended early") }
    }

    func testRedirectedFilesAreOnlyStreams() throws {
        try addShell()
        let script =
            "cat; echo said >&2; for n in 0 1 2; do true >/proc/self/fd/$n; done; echo 1 2>&- >/proc/1/mem || echo shut"
        try world.shell(
            "echo input >in; echo earlier >log; appkinetics app run \(boxed) -- \(script.shellWord) <in >>log 2>&1")
        XCTAssertEqual(try world.shell("cat in log").output, "input\nearlier\ninput\nsaid\nshut\n")
    }

    func testProgramInAPipelineGetsNothingThatIsTyped() throws {
        try addShell()
        let terminal = try PseudoTerminal()
        try terminal.type("typed\n")
        XCTAssertEqual(
            try terminal.start(["appkinetics", "app", "run", boxed, "--", "wc -c"], in: world).finish().output, "0\n")
    }

    func testProgramOnATerminalHasOneOfItsOwn() throws {
        try addShell()
        let terminal = try PseudoTerminal()
        let script = #"test -t 0 && stty -echo; echo "Name?"; read name; echo "Hello, $name."; read more"#
        let run = try terminal.start(
            ["sh", "-c", #"exec "$@" >/dev/tty"#, "sh", "appkinetics", "app", "run", boxed, "--", script], in: world)
        try terminal.answer("Name?", with: "Ann")
        try terminal.awaitText("Hello, Ann.")
        try terminal.type("\u{3}")
        XCTAssertEqual(try run.finish().status, .killed(signal: SIGINT))
        XCTAssertTrue(terminal.echoes)
    }

    func testHandlerAndWorkerHaveTheirFilesThroughServe() throws {
        try addHandler(
            """
            set -e; appkinetics files --as \(boxed) put "$APPKINETICS_INBOX/diary"
            appkinetics files --as \(boxed) get diary "$APPKINETICS_OUTBOX/copy"; echo 1; echo 0.5 >&3
            appkinetics status >/dev/null 2>&1 || echo 2
            """)
        try world.write("diary", "dear".utf8)
        XCTAssertEqual(try world.shell("\(call) m --attach diary --save out --stream").output.prefix(4), "1\n2\n")
        XCTAssertEqual(try world.read("out/copy"), Array("dear".utf8))

        // The worker answers with what `serve` says to its first line.
        let request =
            #"{"jsonrpc":"2.0","id":"a","method":"files.import","params":{"from":"\#(world.folder)/diary","path":"x"}}"#
        let worker = """
            read -r call; echo '\(request)'; read -r answer
            echo "$call" | jq -c --argjson answer "$answer" '{jsonrpc, id, result: {params: $answer.error.data.name}}'; cat
            """
        try world.cli("app", "register", "--bundle-id", boxed, "--worker", "--", world.script("app/worker", worker))
        XCTAssertEqual(try world.shell("\(call) m").output, "\"notAllowed\"\n")
    }

    func testChangeOfSandboxAppliesFromTheNextRequest() async throws {
        try world.addApp(boxed, "--exec", World.program("test-app"), "--provides", testService)
        let byHand = try world.startTestApp(boxed)
        let app = try await world.open(consumer)
        func pid() async throws -> Int64? { try await app.ask("describe", of: boxed).params["pid"]?.integer }
        expect(try await pid(), Int64(byHand.pid))
        try world.cli("app", "register", "--bundle-id", boxed, "--sandbox")
        expect(try await pid(), 2)
        XCTAssertEqual(try byHand.finish().code, 0)
        XCTAssertEqual(try world.summary(of: boxed)["confined"], true)
        try world.cli("app", "register", "--bundle-id", boxed, "--no-sandbox")
        expect(try await pid() == 2, false)
    }

    func testSandboxThatWillNotMakeWayForANarrowerOneIsKilled() throws {
        try addShell()
        try world.cli("app", "register", "--bundle-id", boxed, "--allow", "network")
        let program = try world.start(["appkinetics", "app", "run", boxed, "--", "echo ready; sleep 600"]).awaitLine(
            "ready")
        try world.cli("app", "register", "--bundle-id", boxed, "--allow", "")
        try world.restartBroker()
        XCTAssertEqual(try program.finish().code, 128 + SIGKILL)
    }

    func testAppDoesNotRunWhereBubblewrapIsMissingOrRefused() throws {
        let marker = world.folder + "/ran"
        let program = try world.script("app/program", "touch \(marker)")
        try world.script("refusing/bwrap", "echo 'bwrap: No permissions to create a new namespace' >&2; exit 1")
        try world.addApp(boxed, "--sandbox", "--provides", testService)
        XCTAssertEqual(try world.troubles(in: "sandbox").count, 0)
        for (folder, cause) in [("missing", "apt-get install bubblewrap"), ("refusing", "No permissions to create")] {
            let variables: [String: String?] = ["PATH": "\(world.folder)/\(folder):\(World.program(""))"]
            world.brokerVariables = variables
            try world.restartBroker()
            for options in ["--exec \(program)", "-- \(program)", "--worker -- \(program)"] {
                try world.shell("appkinetics app register --bundle-id \(boxed) \(options)")
                try expectRefusal("call", "--as", consumer, testService, "m", is: "launchFailed", saying: cause)
            }
            let troubles = try world.troubles(in: "sandbox", variables: variables)
            assertContains(troubles.map { $0.message + $0.fix }.joined(), cause)
        }
        XCTAssertFalse(Files.exists(marker))
    }
}
