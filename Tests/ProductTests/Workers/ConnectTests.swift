import AppKinetics
import KineticsProtocol
import KineticsSystem
import XCTest

/// `appkinetics connect`, and the lines and limits that it shares with workers.
final class ConnectTests: WorkerTestCase {
    func testEndOfInputFinishesTheWorkAndEndsWaitsForASequence() async throws {
        let slow = try world.addProvider()
        let (client, process) = try connect()
        let waiting = try client.start("next", ["handle": client.open("subscribe", ["topic": "com.example.saved"])])
        let call = try client.start("call", .order("wait", 1))
        try client.notify("files.write", ["path": "last", "data": "words"])
        client.closeInput()
        XCTAssertEqual(try client.answer(to: waiting).at("error", "data", "name"), "cancelled")
        try slow.awaitLine("started 1")
        try await world.open(consumer).ask("release")
        XCTAssertEqual(try client.result(of: call)["params"], 1)
        XCTAssertEqual(try process.finish().code, 0)
        XCTAssertEqual(try world.cli("files", "--as", consumer, "get", "last").output, "words")
    }

    func testInputMayBeAFileWithAByteOrderMarkCRLFAndNoLastLineFeed() throws {
        let lines = [1, 2].map { #"{"jsonrpc":"2.0","id":\#($0),"method":"files.list"}"# }
        let ending = try world.cli("connect", "--as", consumer, input: "\u{FEFF}\(lines[0])\r\n\r\n\(lines[1])")
        XCTAssertEqual(
            ending.output.fields(separatedBy: "\n").sorted(),
            [1, 2].map { #"{"jsonrpc":"2.0","id":\#($0),"result":[]}"# })
    }

    func testNonblockingStandardStreamsLoseNothing() throws {
        let pipe = try Descriptor.pipe()
        try pipe.reader.setNonblocking()
        var command = world.command(["appkinetics", "connect", "--as", consumer])
        command.input = pipe.reader
        let process = try RunningProcess(command)
        let client = RPCPeer(writingTo: pipe.writer, readLine: process.readLine)
        for _ in 0..<2 { XCTAssertEqual(try client.run("info")["bundleID"], .string(consumer)) }
    }

    func testItProvidesAServiceUntilItsInputEnds() async throws {
        try world.addApp(workerApp, "--provides", testService)
        let (client, process) = try connect(as: workerApp)
        try client.run("provide", ["service": .string(testService)])
        let app = try await world.open(consumer)
        let answered = app.startCall()
        try client.answer(client.next("request"), with: ["params": 1])
        expect(try await answered.value.params, 1)
        let dropped = app.startCall()
        _ = try client.next("request")
        client.closeInput()
        await expectError(.providerExited, delivered: .yes, saying: "disconnected") { try await dropped.value }
        XCTAssertEqual(try process.finish().code, 0)
    }

    func testDataLeakagePolicyBindsIt() throws {
        let (client, _) = try connect()
        try client.run("files.write", ["path": "note", "data": "secret"])
        let attachment = try client.open("files.attachment", ["path": "note"])
        let file = try client.open("files.open", ["path": "note", "mode": "updating"])
        let database = try client.open("sql.open", ["path": "db"])
        let draft = try client.open("draft.open", ["path": "new"])
        let plain = Value.string(try world.write("plain", [1]))
        let outward: [(String, Value)] = [
            ("files.read", ["path": "note"]), ("file.read", ["handle": file]),
            ("attachment.read", ["handle": attachment]), ("attachment.export", ["handle": attachment, "to": "out"]),
            ("sql.query", ["handle": database, "sql": "SELECT 1"]),
            ("sql.transaction", ["handle": database, "statements": []]),
        ]
        let inward: [(String, Value)] = [
            ("files.write", ["path": "note", "data": "x"]), ("file.write", ["handle": file, "data": "x"]),
            ("files.import", ["from": plain, "path": "x"]), ("draft.open", ["path": "x"]),
            ("draft.commit", ["handle": draft]), ("sql.execute", ["handle": database, "sql": "SELECT 1"]),
            ("call", .order("m", .null, ["attachments": [["name": "a", "data": "x"]]])),
            ("call", .order("m", .null, ["attachments": [["path": plain]]])),
        ]
        for (key, field, refused) in [
            ("Out", "preventsDataLeakageOut", outward), ("In", "preventsDataLeakageIn", inward),
        ] {
            try world.cli("policy", "apply", "-", input: #"{"preventDataLeakage\#(key)": true}"#)
            XCTAssertEqual(try client.run("info").at("configuration", field), true)
            for (method, params) in refused { XCTAssertEqual(try client.failure(method, params), "notAllowed", method) }
        }
        XCTAssertEqual(try client.run("files.read", ["path": "note"]), .utf8("secret"))
    }

    func testMalformedLineGetsAnErrorAndTheSessionGoesOn() throws {
        let (worker, serve) = try servePuppet()
        let deep = String(repeating: "[", count: 100_000)
        let cases: [(line: String, id: Value, code: Value)] = [
            ("hunter2", .null, -32700), (#"{"jsonrpc":"2.0","id":1"#, .null, -32700), (deep, .null, -32700),
            ("[]", .null, -32600), ("{}", .null, -32600), (#"{"id":1,"method":"info"}"#, 1, -32600),
            (#"{"jsonrpc":"2.0","id":{"$double":"nan"},"method":"info"}"#, .null, -32600),
            (#"{"jsonrpc":"2.0","id":99,"result":null}"#, .null, -32600),
            (#"{"jsonrpc":"2.0","id":2,"method":"hunter2"}"#, 2, -32601),
            (#"{"jsonrpc":"2.0","id":3,"method":"files.read","params":{"pth":"a"}}"#, 3, -32602),
            (#"{"jsonrpc":"2.0","id":4,"method":"files.read","params":["a"]}"#, 4, -32602),
        ]
        for (line, id, code) in cases {
            try worker.write(line: line)
            let answer = try worker.next()
            XCTAssertEqual([answer.at("id"), answer.at("error", "code")], [id, code], String(line.prefix(80)))
        }
        for _ in 0..<100 { try worker.notify("hunter2", [:]) }
        XCTAssertEqual(try worker.run("info")["bundleID"], .string(workerApp))
        XCTAssertFalse(serve.errorsSoFar.contains("hunter2"))
        XCTAssertEqual(serve.errorsSoFar.fields(separatedBy: "\n").count, 20)
    }

    func testOverlongLineIsRefusedAndTheNextIsRead() throws {
        let next = #"{"jsonrpc":"2.0","id":1,"method":"files.list"}"#
        let lines = "head -c \(Limits.parameterJSONBytes + 1) /dev/zero; echo; echo '\(next)'"
        let output = try world.shell("{ \(lines); } | appkinetics connect --as \(consumer)").output
        let answers = try output.fields(separatedBy: "\n").map(json)
        XCTAssertEqual(answers.map { $0.at("error", "data", "name") }, ["limitExceeded", .null])
        XCTAssertEqual(answers.last?["result"], [])
    }

    func testParametersMayBeAsDeepAsForAnyApp() throws {
        try world.addProvider()
        let (client, _) = try connect()
        let deepest = (0..<Limits.parameterDepth).reduce(Value.null) { inner, _ in [inner] }
        XCTAssertEqual(try client.run("call", .order("echo", deepest))["params"], deepest)
        XCTAssertEqual(try client.failure("call", .order("echo", [deepest])), "limitExceeded")
    }

    func testLimitsOnHandlesAndOperationsRefuseOnlyTheExcess() throws {
        let (client, _) = try connect()
        // Nobody learns the handle that a notification gives, so it must not count.
        try client.run("files.write", ["path": "a", "data": ""])
        try client.notify("watch", [:])
        let events = try client.open("subscribe", ["topic": "com.example.saved"])
        let watches = try (1..<Limits.handlesPerClient).map { _ in try client.open("watch") }
        XCTAssertEqual(try client.failure("files.attachment", ["path": "a"]), "limitExceeded")
        try client.run("release", ["handle": watches[0]])
        XCTAssertEqual(try client.failure("files.attachment", ["path": "a"]), .null)

        let waits = try (0..<Limits.operationsPerClient).map { _ in try client.start("next", ["handle": events]) }
        XCTAssertEqual(try client.failure("info"), "limitExceeded")
        try client.write(["id": waits[0], "method": "info"])
        XCTAssertEqual(try client.answer(to: waits[0]).at("error", "code"), -32600)
        try client.notify("cancel", ["id": waits[1]])
        XCTAssertEqual(try client.answer(to: waits[1]).at("error", "data", "name"), "cancelled")
        XCTAssertEqual(try client.failure("info"), .null)
    }
}
