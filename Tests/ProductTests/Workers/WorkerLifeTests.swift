import AppKinetics
import KineticsProtocol
import KineticsSystem
import XCTest

/// Workers that end, misbehave or are replaced.
final class WorkerLifeTests: WorkerTestCase {
    /// Shell commands that wait for a request and answer it with the value of `$reply`.
    private let answerOne: String = #"""
        read -r line || exit
        id=$(printf %s "$line" | sed 's/^[^}]*"id":\([0-9]*\).*/\1/')
        echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":{\"params\":$reply}}"
        """#

    func testDeathFailsOpenRequestsWithTheStatusAndTheNextStartsItAgain() async throws {
        try addWorker("[ -e died ] || { read -r a; read -r b; touch died; exit 3; }; reply=1\n\(answerOne)")
        let app = try await world.open(consumer)
        for call in [app.startCall(), app.startCall()] {
            await expectError(.providerExited, delivered: .yes, saying: "exited with status 3") { try await call.value }
        }
        expect(try await app.startCall().value.params, 1)
    }

    func testWhatAWorkerWroteBeforeItDiedStillCounts() async throws {
        let write = #"{"jsonrpc":"2.0","method":"files.write","params":{"path":"last","data":"words"}}"#
        try addWorker("sleep 1000 & reply=1\n\(answerOne)\necho '\(write)'; kill -9 $$")
        expect(try await world.open(consumer).startCall().value.params, 1)
        try await eventually("the file is written") {
            try world.attempt(["files", "--as", workerApp, "get", "last"]).output == "words"
        }
    }

    func testDeathBehindAnUnreadStreamStillFailsOtherRequests() async throws {
        let (worker, _) = try servePuppet()
        let app = try await world.open(consumer)
        let stream = try await app.stream(workerApp, service: testService, method: "m")
        let id = try worker.next("request").at("id")
        let call = app.startCall()
        _ = try worker.next("request")
        // An item with a file takes all of the stream's room, so the rest wait, and are more than may.
        let item: Value = ["request": id, "attachments": [["name": "a", "data": ""]]]
        let line = Value.dictionary(["jsonrpc": "2.0", "method": "yield", "params": item]).description
        let gate = try Files.open(world.folder + "/said", O_RDWR)
        try worker.write(line: Array(repeating: line, count: 300).joined(separator: "\n"))
        let pid = try XCTUnwrap(puppetPIDs.last)
        try await eventually("the worker has passed the lines on") {
            try UnixSocket.waitingBytes(in: gate) == 0 && statusLine("State", of: pid).contains("sleeping")
        }
        kill(pid, SIGKILL)
        await expectError(.providerExited, saying: "killed by signal 9") { try await call.value }
        withExtendedLifetime(stream) {}
    }

    func testWorkerThatCannotStartSaysWhy() async throws {
        try addWorker("exec no-such-program")
        let app = try await world.open(consumer)
        await expectError(.providerExited, saying: "exited with status 127") { try await app.startCall().value }
        try world.write("worker", "#!/no/such/shell\n".utf8, mode: 0o700)
        try world.cli("app", "stop", workerApp)
        await expectError(.launchFailed, saying: "/no/such/shell") { try await app.startCall().value }
        try expectRefusal("serve", "--as", workerApp, is: "fileNotFound", saying: "/no/such/shell")
    }

    func testWorkerThatCannotStartAgainSaysWhy() async throws {
        try addWorker("read -r line")
        let serve = try world.start(["appkinetics", "serve", "--as", workerApp]).awaitLine("ready")
        let app = try await world.open(consumer)
        await expectError(.providerExited, saying: "exited with status 0") { try await app.startCall().value }
        try world.write("worker", "#!/no/such/shell\n".utf8, mode: 0o700)
        await expectError(.launchFailed, saying: "/no/such/shell") { try await app.startCall().value }
        XCTAssertEqual(try serve.finish(after: SIGTERM).code, 0)
    }

    func testWorkerThatClosesItsOutputIsStopped() async throws {
        try addWorker("echo $$ >pids; read -r line; exec sleep 1000 >&-")
        let call = try await world.open(consumer).startCall()
        await expectError(.providerExited, saying: "closed its standard output") { try await call.value }
        XCTAssertNil(try ProcessID(pid: XCTUnwrap(puppetPIDs.last)))
    }

    func testRequestsForAWorkerThatNeverReadsDoNotPileUp() async throws {
        try addWorker("exec sleep 1000")
        let serve = try world.start(["appkinetics", "serve", "--as", workerApp]).awaitLine("ready")
        let app = try await world.open(consumer)
        let params = Value.bytes(Data(count: 4 << 20))
        for _ in 0..<30 {
            await expectError(.timedOut) { try await app.ask("m", params, of: workerApp, timeout: .milliseconds(40)) }
        }
        assertPeak(try memory("VmHWM", of: serve.pid), isUnder: 120 << 20)
    }

    func testAnswersForAWorkerThatNeverReadsDoNotPileUp() async throws {
        let read = #"{"jsonrpc":"2.0","id":&,"method":"files.read","params":{"path":"big"}}"#
        try addWorker("seq 200 | sed 's/.*/\(read)/'; exec sleep 1000")
        try world.shell("head -c 8M /dev/zero | appkinetics files --as \(workerApp) put - big")
        let serve = try world.start(["appkinetics", "serve", "--as", workerApp]).awaitLine("ready")
        try await eventually("serve holds all the answers that it may, and rests") {
            let threads = try Files.list("/proc/\(serve.pid)/task").compactMap { Int32($0) }
            return try memory("VmRSS", of: serve.pid) > Limits.unreadAnswerBytes
                && threads.allSatisfy { try statusLine("State", of: $0).contains("sleeping") }
        }
        assertPeak(try memory("VmHWM", of: serve.pid), isUnder: 4 * Limits.unreadAnswerBytes)
    }

    func testRequestAndWorkerOutliveTheBroker() async throws {
        let worker = try addPuppet()
        let app = try await world.open(consumer)
        let call = app.startCall()
        let request = try worker.next("request")
        try world.restartBroker()
        try worker.answer(request, with: ["params": 1])
        expect(try await call.value.params, 1)
        let later = app.startCall("later")
        let next = try worker.next("request")
        XCTAssertEqual(next.at("params", "params"), "later")
        try worker.answer(next, with: ["params": 2])
        expect(try await later.value.params, 2)
        XCTAssertEqual(puppetPIDs.count, 1)
    }

    func testChangeOfRegistrationLetsTheOldWorkerFinishItsRequestsAndOperations() async throws {
        let old = try addPuppet()
        let slow = try world.addProvider()
        let app = try await world.open(consumer)
        let call = app.startCall()
        let request = try old.next("request")
        let operation = try old.start("call", .order("wait", 1))
        try slow.awaitLine("started 1")
        let process = try XCTUnwrap(ProcessID(pid: XCTUnwrap(puppetPIDs.last)))
        let script = try world.script("new", "reply=2\n\(answerOne)")
        try world.cli("app", "register", "--bundle-id", workerApp, "--worker", "--", script)
        expect(try await app.startCall().value.params, 2)
        try old.answer(request, with: ["params": 1])
        expect(try await call.value.params, 1)
        try await app.ask("release")
        XCTAssertEqual(try old.result(of: operation)["params"], 1)
        try await eventually("the old worker has gone") { !process.isRunning }
    }

    func testWorkerDiesWithItsServe() async throws {
        let (worker, serve) = try servePuppet()
        try worker.run("info")
        let process = try XCTUnwrap(ProcessID(pid: XCTUnwrap(puppetPIDs.last)))
        try serve.finish(after: SIGKILL)
        try await eventually("the worker has gone") { !process.isRunning }
    }
}
