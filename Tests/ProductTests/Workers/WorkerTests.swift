import AppKinetics
import KineticsSystem
import TestSupport
import XCTest

/// A worker as a provider.
final class WorkerTests: WorkerTestCase {
    func testLinesOfTheManualAreWhatPasses() throws {
        let manual = text(of: Checkout.root + "/docs/reference/workers.md")
        let lines = manual.matches(of: /\n(?:to|from) the worker +(.*)/).map { String($0.1) }
        try world.addApp("com.example.shell")
        try world.addApp("com.example.notes", "--provides", "com.example.search", "--", "echo", #"["plan.md"]"#)
        let worker = try addPuppet(providing: "com.example.count")
        let caller = try startShell("appkinetics call --as com.example.shell com.example.count add 2")
        XCTAssertEqual(try worker.next(), try json(lines[0]))
        try worker.write(line: lines[1])
        XCTAssertEqual(try caller.finish().output, "7\n")
        try worker.write(line: lines[2])
        XCTAssertEqual(try worker.next(), try json(lines[3]))
    }

    func testJavaScriptExampleCountsTenConcurrentIncrementsAndStreams() async throws {
        guard let node = Path.program(named: "node") else { throw XCTSkip("Node is not installed.") }
        let script = Checkout.root + "/examples/js-worker/counter.js"
        try world.addApp(workerApp, "--provides", testService, "--worker", "--", node, script)
        let app = try await world.open(consumer)
        let calls = (0..<10).map { _ in Task { try await app.ask("add", 1, of: workerApp).params.integer ?? 0 } }
        var totals: [Int64] = []
        for call in calls { totals.append(try await call.value) }
        XCTAssertEqual(totals.sorted(), Array(1...10))
        XCTAssertEqual(try world.cli("files", "--as", workerApp, "get", "total").output, "10")
        XCTAssertEqual(try world.shell("\(call) countdown 3 --stream").output, "3\n2\n1\n")
        await expectError(.methodNotFound) { try await app.ask("subtract", 1, of: workerApp) }
        await expectError(.invalidParams) { try await app.ask("add", "one", of: workerApp) }
    }

    func testAnswersMayComeInAnyOrder() async throws {
        let worker = try addPuppet()
        let app = try await world.open(consumer)
        let slow = app.startCall("slow")
        let first = try worker.next("request")
        let quick = app.startCall("quick")
        try worker.answer(worker.next("request"), with: ["params": 2])
        expect(try await quick.value.params, 2)
        try worker.answer(first, with: ["params": 1])
        expect(try await slow.value.params, 1)
    }

    func testErrorsAndMalformedResultsReachTheCaller() async throws {
        let worker = try addPuppet()
        let app = try await world.open(consumer)
        let refused = app.startCall()
        let error: Value = ["code": 7, "message": "No paper.", "data": ["tray": 2]]
        try worker.write(["id": worker.next("request").at("id"), "error": error])
        let outcome = await refused.result
        XCTAssertThrowsError(try outcome.get()) {
            let expected = ServiceError(code: 7, message: "No paper.", userInfo: ["tray": 2], domain: testService)
            XCTAssertEqual($0 as? ServiceError, expected)
        }
        let bare = app.startCall()
        try worker.answer(worker.next("request"), with: 7)
        await expectError(.general, delivered: .yes, saying: #"{"params": 7}"#) { try await bare.value }
    }

    func testCallerThatGivesUpCancelsTheRequestAndALateAnswerIsDropped() async throws {
        let worker = try addPuppet()
        let call = try await world.open(consumer).startCall()
        let request = try worker.next("request")
        call.cancel()
        XCTAssertEqual(try worker.next(), ["jsonrpc": "2.0", "method": "cancel", "params": ["id": request.at("id")]])
        XCTAssertEqual(try worker.failure("yield", ["request": request.at("id"), "params": 1]), "cancelled")
        try worker.answer(request, with: ["params": "late"])
        let id = try worker.start("info")
        XCTAssertEqual(try worker.next()["id"], id)
    }

    func testItemsComeInOrderBeforeTheReply() throws {
        let worker = try addPuppet()
        let caller = try startShell("\(call) m --stream")
        let request = try worker.next("request")
        XCTAssertEqual(request.at("params", "stream"), true)
        try worker.run("yield", ["request": request.at("id"), "params": 0])
        XCTAssertEqual(try caller.readLine(), "0")
        for number in 1..<600 as Range<Int64> {
            try worker.notify("yield", ["request": request.at("id"), "params": .integer(number)])
        }
        try worker.answer(request, with: ["params": 600])
        XCTAssertEqual(try caller.finish().output, (1...600).map { "\($0)\n" }.joined())
    }

    func testProgressReachesTheCaller() async throws {
        let worker = try addPuppet()
        let app = try await world.open(consumer)
        let noted = Promise<CallProgress>()
        let call = Task {
            try await app.call(workerApp, service: testService, method: "m") { noted.succeed($0) }
        }
        let request = try worker.next("request")
        try worker.notify("progress", ["request": request.at("id"), "fraction": 0.4, "message": "Converting"])
        try worker.answer(request, with: .null)
        expect(try await call.value.params, .null)
        expect(try await noted.value, CallProgress(fraction: 0.4, message: "Converting"))
    }

    func testAttachmentsPassBothWaysAndAreReleasedWithTheAnswer() async throws {
        let worker = try addPuppet()
        let app = try await world.open(consumer)
        let call = app.startCall(attaching: [try await app.files.attachment(named: "a", contents: Data("given".utf8))])
        let request = try worker.next("request")
        let given = try XCTUnwrap(request.at("params", "attachments")[0])
        let handle = given.at("handle")
        XCTAssertEqual(given, ["handle": handle, "name": "a", "size": 5])
        XCTAssertEqual(try worker.run("attachment.read", ["handle": handle, "offset": 1, "count": 3]), .utf8("ive"))
        try worker.run("attachment.keep", ["handle": handle, "path": "kept/b"])
        try worker.run("attachment.export", ["handle": handle, "to": .string(world.folder + "/c")])
        let attachments: Value = [
            given, ["file": "kept/b"], ["path": .string(world.folder + "/c")], ["name": "d", "data": "given"],
        ]
        try worker.answer(request, with: ["attachments": attachments])
        let files = try await call.value.attachments
        XCTAssertEqual(files.map(\.name), ["a", "b", "c", "d"])
        for file in files { expect(try await file.data(), Data("given".utf8)) }
        XCTAssertEqual(try worker.failure("attachment.read", ["handle": handle]), "invalidArgument")
    }

    func testRegisteredTopicLaunchesTheWorkerAndAnyResultTakesAnEvent() throws {
        let topic = "com.example.saved"
        let worker = try addPuppet(workerApp, providing: testService, "--subscribes", topic)
        for number in [1, 2] { try world.cli("publish", "--as", consumer, topic, String(number)) }
        for number: Value in [1, 2] {
            let event = try worker.next("event")
            XCTAssertEqual(
                event["params"], ["sender": .string(consumer), "topic": .string(topic), "params": number, "dropped": 0])
            try worker.answer(event, with: true)
        }
    }

    func testURLLaunchesTheWorkerAndComesAsARequest() throws {
        let worker = try addPuppet(workerApp, providing: testService, "--scheme", "notes")
        try world.cli("open", "--as", consumer, "notes://plans/today")
        let request = try worker.next("request").at("params")
        XCTAssertEqual(request["service"], "org.appkinetics.url")
        XCTAssertEqual(request["params"], ["url": "notes://plans/today"])
        XCTAssertEqual(request["oneWay"], true)
    }

    func testOnlyTheRegisteredWorkerIsTheAppToDataLeakagePolicy() throws {
        let worker = try addPuppet()
        try world.cli("files", "--as", workerApp, "put", "-", "note", input: "secret")
        try world.cli("policy", "set", "preventDataLeakageOut", "true")
        let registered = try world.start(["appkinetics", "serve", "--as", workerApp]).awaitLine("ready")
        XCTAssertEqual(try worker.run("files.read", ["path": "note"]), .utf8("secret"))
        let file = try worker.open("files.attachment", ["path": "note"])
        XCTAssertEqual(try worker.failure("attachment.export", ["handle": file, "to": "out"]), "notAllowed")
        XCTAssertEqual(try registered.finish(after: SIGTERM).code, 0)
        try world.start(["appkinetics", "serve", "--as", workerApp, "--worker", "--", "sh", "puppet"]).awaitLine(
            "ready")
        XCTAssertEqual(try worker.failure("files.read", ["path": "note"]), "notAllowed")
    }
}
