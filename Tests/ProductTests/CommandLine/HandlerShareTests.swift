import AppKinetics
import KineticsProtocol
import KineticsSystem
import XCTest

/// What one caller's handlers can cost a script app, and its other callers.
final class HandlerShareTests: ProductTestCase {
    private let other = "com.example.other"

    private func serve(_ script: String) throws -> RunningProcess {
        try world.startBroker()
        try world.addApp(other)
        try world.addApp(provider, "--provides", testService)
        return try world.start(["appkinetics", "serve", "--as", provider, "--", world.script("handler", script)])
            .awaitLine("ready")
    }

    private func send(_ method: String, times: Int, from app: Application) async throws {
        for _ in 0..<times { try await app.send(provider, service: testService, method: method) }
    }

    private func lineCount(of name: String) -> Int { ((try? world.read(name)) ?? []).count { $0 == 0x0A } }

    private func fullCallers() throws -> Value? {
        let apps = try world.cli("status", "--json").json["apps"]?.array
        return apps?.first { $0["bundleID"] == .string(provider) }?["fullCallers"]
    }

    func testCallerWhoseHandlersHangFillsOnlyItsOwnShareAndIsNamed() async throws {
        let gate = try Files.open(world.write("gate", []), O_RDONLY)
        XCTAssertEqual(flock(gate.number, LOCK_EX), 0)
        _ = try serve("[ $APPKINETICS_METHOD = hang ] || exec cat; echo >>started; exec flock -s gate true")
        try await send("hang", times: 40, from: world.addConsumer())
        try await eventually("32 handlers run") { lineCount(of: "started") >= 32 }

        XCTAssertEqual(try world.cli("call", "--as", other, testService, "echo", "7").output, "7\n")
        XCTAssertEqual(lineCount(of: "started"), 32)
        try await eventually("the caller is named") { try fullCallers() == [.string(consumer)] }
        assertContains(
            try world.cli("status").output, "\(consumer) has filled its share of the handlers of \(provider)")

        XCTAssertEqual(flock(gate.number, LOCK_UN), 0)
        try await eventually("the others have run") { lineCount(of: "started") == 40 }
        try await eventually("nobody is named") { try fullCallers() == nil }
    }

    func testHandlersThatPrintWithoutEndTakeBoundedMemory() async throws {
        let server = try serve(
            "[ $APPKINETICS_METHOD = flood ] || exec cat; head -c 16M /dev/zero >&2; exec cat /dev/zero")
        let app = try await world.addConsumer()
        await withTaskGroup(of: Void.self) { group in
            for _ in 0..<32 {
                group.addTask {
                    await expectError(.limitExceeded, saying: "printed more") { try await app.ask("flood") }
                }
            }
        }
        assertPeak(try memory("VmHWM", of: server.pid), isUnder: 400 << 20)
        expect(try await app.ask("echo", 7).params, 7)
    }

    func testFullSizedReplyPassesBesideAnotherCallersHungOutput() async throws {
        let size = Limits.parameterBytes - 1024
        _ = try serve(
            """
            [ $APPKINETICS_METHOD = hang ] && head -c 40M /dev/zero && echo >>printed && exec sleep 1000
            printf '"'; head -c \(size) /dev/zero | tr '\\0' x; printf '"'
            """)
        try await send("hang", times: 4, from: world.addConsumer())
        try await eventually("the shared room is taken") { lineCount(of: "printed") > 0 }
        expect(try await world.open(other).ask("large").params.string?.utf8.count, size)
    }

    func testKilledServerTakesItsHandlersAndTheirChildrenAlong() async throws {
        try world.shell("mkfifo life")
        let server = try serve(
            """
            case $APPKINETICS_METHOD in
                hang) trap '' TERM HUP; exec >life; (echo started; exec sleep 1000) & wait ;;
                detach) sleep 1000 >/dev/null 2>&1 & echo $! ;;
            esac
            """)
        let life = LineReader(try Files.open(world.folder + "/life", O_RDONLY | O_NONBLOCK))
        let app = try await world.addConsumer()
        try await send("hang", times: 1, from: app)
        XCTAssertNotNil(try life.read(upTo: "started\n"))
        let detached = try await app.ask("detach").params.integer
        try server.finish(after: SIGKILL)
        // The pipe ends when the handler and its child, which both hold it, have died.
        XCTAssertNil(try life.read(upTo: "\n"))
        // What a handler that has ended left running is no longer the server's.
        XCTAssertEqual(ProcessID(pid: Int32(try XCTUnwrap(detached)))?.isRunning, true)
    }
}
