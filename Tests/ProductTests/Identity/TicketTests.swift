import AppKinetics
import KineticsSystem
import XCTest

final class TicketTests: IdentityTestCase {
    /// Registers a wrapper, and has `app run` start it. It then waits for `release`.
    private func startHeldWrapper() throws -> RunningProcess {
        try world.shell("rm -f go; mkfifo go")
        try world.script("wrapper", "echo holding; read line <go; exec python3")
        try register(provider, "--exec wrapper")
        return try world.start(["appkinetics", "app", "run", provider], variables: ["TEST_APP_EXITS_WITH": "0"])
            .awaitLine("holding")
    }

    private func release(_ wrapper: RunningProcess) throws -> String {
        try world.shell("echo >go")
        return try wrapper.finish().output
    }

    private func output(ofChild script: String) throws -> String {
        let params = Value.string("export TEST_APP_EXITS_WITH=0; \(script)").description
        return try world.cli("call", "--as", provider, "--to", provider, testService, "shell", params).json.decode()
    }

    private func addOtherProgram() throws {
        try world.shell("cp bin/python3 bin/other")
        try register(other, "--exec bin/other")
    }

    func testWrappersOfEveryShapeAreLaunchedAsTheApp() async throws {
        let wrappers = [
            "#!/bin/sh\nexec python3 \"$@\"", "#!/bin/sh\npython3 \"$@\"; exit",
            "#!/bin/sh\nexec 3</dev/null 4>&1 5<&0 6>&- 7>&- 8>&2 9>lock; exec python3 \"$@\"",
            "#!/bin/bash\nexec {a}<&0 10<&0 200>lock; unset APPKINETICS_APP; python3 \"$@\" < <(:) | cat",
        ]
        for (index, text) in wrappers.enumerated() {
            try world.write("wrapper\(index)", text.utf8, mode: 0o700)
            try register(provider, "--exec wrapper\(index) -- 'a $b' \(index)")
            let launched = try describeRunning()
            XCTAssertEqual(
                [launched["app"], launched["arguments"]], [.string(provider), ["a $b", .string("\(index)")]])
            try await world.killProcesses(of: provider)
        }
        try assertRefused("./wrapper0")
    }

    func testTicketOutlastsTheBrokerAndOtherChangesToTheRegistration() throws {
        let wrapper = try startHeldWrapper()
        try register(provider, "--exec wrapper --scheme notes")
        try world.restartBroker()
        XCTAssertEqual(try Self.parse(release(wrapper))["app"], .string(provider))
    }

    func testLaunchedAppGoesOnWithTheNextBroker() throws {
        try world.script("wrapper", "exec python3")
        try register(provider, "--exec wrapper")
        let before = try describeRunning()
        try world.restartBroker()
        XCTAssertEqual(try describeRunning(), before)
    }

    func testTicketIsVoidOnceTheAppHasHadAnotherProgramOrBeenRemoved() throws {
        let start = "appkinetics app register --bundle-id \(provider)"
        let changes = [
            "\(start) --exec /bin/true", "\(start) --exec wrapper -- more", "\(start) -- cat; \(start) --exec wrapper",
            "appkinetics app remove \(provider); \(start) --exec wrapper",
        ]
        for change in changes {
            let wrapper = try startHeldWrapper()
            try world.shell(change)
            let refusal = try release(wrapper)
            assertContains(refusal, "error wrongExecutable")
            assertContains(refusal, "registered anew")
        }
    }

    func testTicketStandsForItsOwnAppOnly() throws {
        try register(other, "--exec /bin/true")
        try world.script("wrapper", "APPKINETICS_APP=\(other) exec python3")
        try register(provider, "--exec wrapper")
        assertContains(try output(of: "appkinetics app run \(provider)"), "error wrongExecutable")
    }

    func testWrapperThatClosesTheDescriptorIsToldSo() throws {
        try world.write("wrapper", "#!/bin/bash\nexec python3 {APPKINETICS_TICKET_FD}<&-".utf8, mode: 0o700)
        try register(provider, "--exec wrapper")
        assertContains(try output(of: "appkinetics app run \(provider)"), "A wrapper must leave that open")
    }

    func testChildOfAnAppDoesNotBecomeThatApp() throws {
        try world.script("wrapper", "exec python3")
        try register(provider, "--exec wrapper")
        assertContains(try output(ofChild: "python3"), "error wrongExecutable")
        XCTAssertFalse(try output(ofChild: "ls -l /proc/self/fd/").contains("ticket"))
    }

    func testProgramThatALaunchedAppStartsIsItself() throws {
        try addOtherProgram()
        try world.script("wrapper", "exec python3")
        try register(provider, "--exec wrapper")
        // In the last, the variable that named the ticket has come to name another file.
        for script in ["other", "setsid --fork other | cat", "bash -c 'exec other 29<app.py'"] {
            XCTAssertEqual(try Self.parse(output(ofChild: script))["app"], .string(other), script)
        }
    }

    func testProgramThatAnAppStartedByHandStartsIsItself() throws {
        try addOtherProgram()
        try register(provider, "--exec python3 -- app.py")
        try world.start([python, "app.py"], variables: ["APPKINETICS_APP": provider]).awaitLine("ready")
        XCTAssertEqual(try Self.parse(output(ofChild: "other"))["app"], .string(other))
        XCTAssertEqual(try Self.parse(output(ofChild: "python3 app.py"))["app"], .string(provider))
        // Where the user has set the variable for this very program, it is a mistake.
        assertContains(try output(of: "APPKINETICS_APP=\(provider) other"), "error wrongExecutable")
    }

    func testProgramThatAHandlerStartsIsItself() throws {
        try addOtherProgram()
        try register(provider, "-- env TEST_APP_EXITS_WITH=0 other")
        XCTAssertEqual(try describeRunning()["app"], .string(other))
    }

    func testMarksOfAnotherAppsLaunchDoNotKeepAProgramFromAskingForThePassword() throws {
        try addOtherProgram()
        try world.cli("policy", "set", "requirePassword", "true")
        try world.cli("unlock")
        for mark in ["IN_BACKGROUND", "TO_UNLOCK"] {
            try world.cli("lock")
            let launch = "APPKINETICS_STARTED_AS=\(provider) APPKINETICS_LAUNCHED=1 APPKINETICS_LAUNCHED_\(mark)=1"
            try assert(
                "\(launch) APPKINETICS_APP=\(provider) other", "\(launch) APPKINETICS_APP=\(other) other", become: other
            )
        }
    }

    func testHandlerFindsTheCommandLineThatIsNotOnTheBrokersPath() throws {
        try world.script("older/appkinetics", "exit 9")
        for (index, path) in ["/usr/bin:/bin", "\(world.folder)/older:/usr/bin:/bin"].enumerated() {
            try world.stopBroker()
            world.environment["PATH"] = path
            try world.startBroker()
            let bundleID = "com.example.app\(index)"
            try world.addApp(bundleID, "--provides", testService, "--", "sh", "-c", "appkinetics --version --json")
            XCTAssertEqual(try describeRunning(bundleID), try world.cli("--version", "--json").json)
        }
    }
}
