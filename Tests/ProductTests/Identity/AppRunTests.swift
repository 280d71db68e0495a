import AppKinetics
import KineticsSystem
import XCTest

final class AppRunTests: IdentityTestCase {
    func testCommandBecomesTheProgramAndEndsWithItsStatus() throws {
        try register(provider, "--exec python3 -- app.py")
        let process = try world.start(
            ["appkinetics", "app", "run", provider, "--", "--json", "a b"], variables: ["TEST_APP_EXITS_WITH": "7"])
        let ending = try process.finish()
        XCTAssertEqual(ending.status, .exited(7))
        XCTAssertEqual(
            try ending.json,
            [
                "app": .string(provider), "arguments": ["app.py", "--json", "a b"], "folder": .string(world.folder),
                "pid": .integer(Int64(process.pid)),
            ])
    }

    func testItStaysInTheUsersFolderUnlessRegisteredArgumentsNeedTheirs() throws {
        let command = "cd elsewhere; APPKINETICS_HOME=../home appkinetics app run \(provider) -- more"
        try register(provider, "--exec python3 -- -u app.py")
        var ran = try description(from: command)
        XCTAssertEqual(ran["arguments"], ["-u", .string(world.folder + "/app.py"), "more"])
        XCTAssertEqual(ran["folder"], .string(world.folder + "/elsewhere"))
        try register(provider, "--exec python3 -- app.py data")
        ran = try description(from: command)
        XCTAssertEqual([ran["arguments"], ran["folder"]], [["app.py", "data", "more"], .string(world.folder)])
    }

    func testProgramGetsTheUsersStreamsAndSignalsAndNoMarkOfAnotherLaunch() throws {
        try register(
            provider, "--exec sh -- -c 'cat; cat <&4; env | grep LAUNCHED; exec grep ^Sig[BI] /proc/self/status'")
        let script = "echo four >4; trap '' HUP; echo in | APPKINETICS_LAUNCHED=1 appkinetics app run \(provider) 4<4"
        let lines = try world.shell(script).output.fields(separatedBy: "\n")
        XCTAssertEqual(lines.prefix(2), ["in", "four"])
        // glibc keeps signals 32 and 33 to itself, so only the ones below them count. SIGHUP is the lowest bit.
        XCTAssertEqual(lines.dropFirst(2).map { UInt64($0.suffix(16), radix: 16).map { $0 & 0x7FFF_FFFF } }, [0, 1])
    }

    func testWrapperThatRunsAnotherAppDoesNotPassItsTicketOn() throws {
        try register(other, "--exec sh -- -c 'ls -l /proc/self/fd/ | grep -c ticket; exec python3'")
        try world.script("wrapper", "exec appkinetics app run \(other)")
        try register(provider, "--exec wrapper")
        let lines = try output(of: "appkinetics app run \(provider)").fields(separatedBy: "\n")
        XCTAssertEqual(lines.first, "1")
        XCTAssertEqual(try Self.parse(XCTUnwrap(lines.last))["app"], .string(other))
    }

    func testScriptAppIsServedUntilItIsStopped() async throws {
        try register(provider, "-- sh -c 'echo \"[$0, $(appkinetics --version --json)]\"'")
        let words = ["appkinetics", "app", "run", provider, "--", "5"]
        let serve = try world.start(words, variables: ["PATH": "/usr/bin:/bin"]).awaitLine("ready")
        XCTAssertEqual(try describeRunning(), [5, try world.cli("--version", "--json").json])
        expect(try await world.pids(of: provider), [serve.pid])
        XCTAssertEqual(try serve.finish(after: SIGTERM).status, .exited(0))
    }

    func testWhatCannotRunIsExplained() throws {
        try expectRefusal("app", "run", provider, is: "applicationNotFound", saying: "appkinetics app list")
        try register(provider, "")
        try expectRefusal("app", "run", provider, is: "launchFailed", saying: "has no program")
        try world.write("broken", "#!/no/such/shell\n".utf8, mode: 0o700)
        try register(provider, "--exec broken")
        try expectRefusal("app", "run", provider, is: "fileNotFound", saying: "names the interpreter")
        try world.shell("rm broken")
        try expectRefusal("app", "run", provider, is: "launchFailed", saying: "is missing")
        try world.shell("cd elsewhere; appkinetics app register --bundle-id \(provider) --exec true -- x; rmdir $PWD")
        try expectRefusal("app", "run", provider, is: "launchFailed", saying: "is gone")
    }
}
