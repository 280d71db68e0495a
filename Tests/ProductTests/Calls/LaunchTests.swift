import AppKinetics
import KineticsSystem
import TestSupport
import XCTest

final class LaunchTests: ProductTestCase {
    /// Registers a provider whose program notes each start in `starts`, runs `prelude`, and becomes the test app.
    private func addWrappedProvider(_ prelude: String = "") async throws -> Application {
        try world.startBroker()
        try writeWrapper(prelude)
        try world.addApp(provider, "--exec", world.folder + "/wrapper", "--provides", testService)
        return try await world.addConsumer()
    }

    private func writeWrapper(_ prelude: String) throws {
        try world.script(
            "wrapper", "echo $$ >>\(world.folder)/starts\n\(prelude)\nexec appkinetics serve --as \(provider) -- cat")
    }

    private func starts() throws -> [String] {
        String(decoding: try world.read("starts"), as: UTF8.self).fields(separatedBy: "\n")
    }

    func testAFirstCallWorksAsTheManualWritesIt() throws {
        let manual = String(decoding: try world.read(Checkout.root + "/docs/reference/cli.md"), as: UTF8.self)
        let script = try XCTUnwrap(
            manual.firstMatch(of: /(?s)## A first call.*?```sh\n(appkinetics app add.*?)```/)
        ).1
        try world.startBroker(development: false)
        assertContains(try world.shell(String(script)).output, #"{"text":"hello"}"#)
    }

    // Fault 5.
    func testFailedLaunchSaysWhyAndTheNextCallTriesAgain() async throws {
        let app = try await addWrappedProvider("echo 'no licence' >&2; exit 3")
        await expectError(.launchFailed, delivered: .no, saying: "exited with status 3") { try await app.ask("any") }
        let message = try world.attempt(["call", "--as", consumer, testService, "any"]).errors
        assertContains(message, "appkinetics app logs \(provider)")
        assertContains(try world.cli("app", "logs", provider).output, "] no licence\n")
        for (prelude, cause) in [("exit 0", "exited with status 0"), ("kill -9 $$", "killed by signal 9")] {
            try writeWrapper(prelude)
            await expectError(.launchFailed, delivered: .no, saying: cause) { try await app.ask("any") }
        }
        try Files.remove(world.folder + "/wrapper")
        await expectError(.launchFailed, delivered: .no, saying: "is missing") { try await app.ask("any") }
        try writeWrapper("")
        expect(try await app.ask("any", 1).params, 1)
    }

    // Fault 6.
    func testFiftySimultaneousCallsStartOneProcess() async throws {
        _ = try await addWrappedProvider()
        var apps: [Application] = []
        for _ in 0..<50 { apps.append(try await world.open(consumer)) }
        let calls = apps.map { app in Task { try await app.ask("any", 1).params } }
        for call in calls { expect(try await call.value, 1) }
        XCTAssertEqual(try starts().count, 1)
    }

    // Fault 6.
    func testOldAttemptsExitDoesNotFailANewLaunch() async throws {
        try world.shell("mkfifo first second")
        // The first wrapper outlives the server that it started, and fails while the second is still starting.
        let app = try await addWrappedProvider(
            "appkinetics serve --as \(provider) -- cat; read go <\(world.folder)/first; exit 9")
        try await app.ask("any")
        try await world.killProcesses(of: provider)
        try Files.remove(world.folder + "/wrapper")
        try writeWrapper("read go <\(world.folder)/second")
        let call = Task { try await app.ask("any", 2).params }
        try await eventually("the second attempt has started") { try starts().count == 2 }
        try world.shell("echo >first; tail --pid=\(try starts()[0]) -s 0.01 -f /dev/null; echo >second")
        expect(try await call.value, 2)
    }

    // Fault 7.
    func testHungLaunchFailsEveryWaiterAtTheDeadline() async throws {
        let apps = [try await addWrappedProvider("exec sleep 1000"), try await world.open(consumer)]
        let calls = apps.map { app in Task { try await app.ask("any", timeout: nil).params } }
        for call in calls {
            await expectError(.launchFailed, delivered: .no, saying: "within 15 s") { try await call.value }
        }
        let hung = try XCTUnwrap(Int32(starts()[0]))
        try await eventually("the hung process has been ended") { ProcessID(pid: hung)?.isRunning != true }
    }

    // Fault 9.
    func testLaunchedAppGetsTheUsersEnvironmentAndNothingOfTheBrokers() async throws {
        world.environment.merge(["LANG": "de_DE.UTF-8", "NOTIFY_SOCKET": "/nonexistent", "DISPLAY": ":stale"]) { $1 }
        try world.startBroker(wrapper: ["sh", "-c", "trap '' USR1; exec 7</dev/null; exec \"$@\"", "sh"])
        let report =
            "{ grep -E '^Sig(Blk|Ign)' /proc/self/status; ls -m /proc/self/fd; ulimit -n; env; } >\(world.folder)/report"
        try world.addApp(
            provider, "--provides", testService, "--exec",
            world.script("wrapper", "\(report)\nexec appkinetics serve --as \(provider) -- cat"))
        try world.addApp(consumer)
        try world.cli(
            "call", "--as", consumer, testService, "any",
            variables: ["DISPLAY": ":7", "WAYLAND_DISPLAY": "wayland-7", "CALLERS_SECRET": "x"])
        let lines = String(decoding: try world.read("report"), as: UTF8.self).fields(separatedBy: "\n")
        // glibc keeps signals 32 and 33 to itself, so only the ones below them count.
        XCTAssertEqual(lines.prefix(2).map { UInt64($0.suffix(16), radix: 16).map { $0 & 0x7FFF_FFFF } }, [0, 0])
        // 29 is the ticket, and 3 is the listing's own.
        XCTAssertEqual(Array(lines[2...3]), ["0, 1, 2, 29, 3", String(DescriptorLimit.current)])
        for wanted in ["LANG=de_DE.UTF-8", "DISPLAY=:7", "WAYLAND_DISPLAY=wayland-7", "APPKINETICS_APP=\(provider)"] {
            XCTAssertTrue(lines.contains(wanted), wanted)
        }
        XCTAssertEqual(lines.filter { $0.hasPrefix("NOTIFY_SOCKET") || $0.hasPrefix("CALLERS_SECRET") }, [])
    }

    func testLaunchedAppOutlivesTheBrokerAndIsNotLaunchedTwice() async throws {
        _ = try await addWrappedProvider()
        for signal in [SIGTERM, SIGKILL, SIGTERM] {
            try world.cli("call", "--as", consumer, testService, "any")
            try world.restartBroker(signal)
        }
        try world.cli("call", "--as", consumer, testService, "any")
        XCTAssertEqual(try starts().count, 1)
    }

    func testRequestForALaterServiceWaitsUntilItIsProvided() async throws {
        try world.startBroker()
        try world.addApp(provider, "--provides", "com.example.first", "--provides", testService)
        let served = try await world.open(provider)
        let app = try await world.addConsumer()
        try await served.provide("com.example.first") { _ in nil }
        try await app.send(provider, service: testService, method: "early", params: 6)
        await app.close()
        let received = Promise<Value>()
        try await served.provide(testService) { request in
            received.succeed(request.params)
            return nil
        }
        expect(try await received.value, 6)
    }

    func testScriptAppExitsWhenIdleAndComesBack() async throws {
        try world.startBroker()
        try world.addApp(provider, "--provides", testService, "--idle-exit", "1", "--", "cat")
        let app = try await world.addConsumer()
        for number in Int64(1)...2 {
            expect(try await app.ask("any", .integer(number)).params, .integer(number))
            try await eventually("it has exited") { try await world.pids(of: provider).isEmpty }
        }
    }

    func testNewHandlerTakesOverWithoutLosingARequest() async throws {
        try world.startBroker()
        try world.addApp(provider, "--provides", testService, "--", "echo", "0")
        let app = try await world.addConsumer()
        let traffic = Task {
            while !Task.isCancelled { _ = try await Task { try await app.ask("any").params.decode(Int.self) }.value }
        }
        for number in Int64(1)...5 {
            try world.cli("app", "register", "--bundle-id", provider, "--", "echo", String(number))
            expect(try await app.ask("any").params, .integer(number))
        }
        traffic.cancel()
        try await traffic.value
    }

    func testEditFileExampleMakesTheRoundTrip() throws {
        try world.startBroker(development: false)
        try world.addApp(
            "com.example.editor", "--exec", World.program("editor"), "--provides", "com.good.gdservice.edit-file")
        try world.addApp(
            "com.example.edit-client", "--exec", World.program("edit-client"), "--provides",
            "com.good.gdservice.save-edited-file")
        XCTAssertEqual(try world.start(["edit-client", "ship", "it"]).finish().output, "SHIP IT\n")
    }

    func testScriptExampleCountsWords() throws {
        let example = Checkout.root + "/examples/word-count/word-count"
        try world.startBroker()
        try world.cli("service", "add", example + ".json")
        try world.addApp(provider, "--provides", "com.example.word-count", "--", example)
        let files = [try world.write("a", "one two".utf8), try world.write("b c", "three\n".utf8)]
        XCTAssertEqual(
            try world.cli(
                "call", "--as", provider, "com.example.word-count", "count", "--attach", files[0], "--attach", files[1]
            ).json, ["words": 3])
    }
}
