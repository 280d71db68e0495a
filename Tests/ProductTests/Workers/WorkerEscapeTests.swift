import AppKinetics
import KineticsProtocol
import KineticsSystem
import XCTest

/// What a worker, or a program that a handler starts, must not be able to do.
final class WorkerEscapeTests: WorkerTestCase {
    private func line(_ id: Int, _ method: String, _ params: Value) -> String {
        "\(["jsonrpc": "2.0", "id": .integer(Int64(id)), "method": .string(method), "params": params] as Value)\n"
    }

    func testSQLCannotWriteOutsideTheContainer() throws {
        let pipe = try Descriptor.pipe()
        var command = world.command(["appkinetics", "connect", "--as", consumer])
        command.input = pipe.reader
        let client = try RunningProcess(command)
        func answer(_ method: String, _ params: Value) throws -> Value {
            try pipe.writer.write(line(1, method, params))
            return try JSONReader.read(Array(client.readLine().utf8), source: "")
        }
        func failure(of sql: String) throws -> Value? {
            try answer("sql.execute", ["handle": 1, "sql": .string(sql)])["error"]?["data"]?["name"]
        }
        XCTAssertEqual(try answer("sql.open", ["path": "a.db"])["result"], ["handle": 1])
        XCTAssertNil(try failure(of: "CREATE TABLE t (a); VACUUM; VACUUM INTO 'copy.db'; ATTACH 'copy.db' AS c"))
        let uri = "file:\(world.folder)/plain.db?vfs=unix"
        for sql in [
            "VACUUM INTO '\(uri)'", "VACUUM INTO '' || '\(uri)'", "ATTACH '\(uri)' AS p", "ATTACH '' || '\(uri)' AS p",
            "SELECT fts3_tokenizer('simple')",
            "CREATE TEMP TABLE d (x DEFAULT (fts3_tokenizer('simple'))); INSERT INTO d DEFAULT VALUES",
        ] {
            XCTAssertEqual(try failure(of: sql), "sqlError", sql)
        }
        XCTAssertFalse(Files.exists(world.folder + "/plain.db"))
    }

    func testSameWordsInAnotherFolderAreNotTheRegisteredWorker() throws {
        let script = "printf %s \(line(1, "files.read", ["path": "a"]).shellWord); head -n 1 >&2; kill $PPID; exec cat"
        for name in ["worker.sh", "other/worker.sh"] { try world.write(name, script.utf8) }
        try world.addApp(workerApp, "--worker", "--", "sh", "worker.sh")
        try world.cli("policy", "set", "preventDataLeakageOut", "true")
        let serve = "appkinetics serve --as \(workerApp) --worker -- sh worker.sh"
        assertContains(try world.shell(serve).errors, "fileNotFound")
        assertContains(try world.shell("cd other; " + serve).errors, "notAllowed")
    }

    func testAppThatAHandlerRunsDoesNotInheritItsServe() throws {
        let other = try world.script("other", #"echo "\"${APPKINETICS_SERVE_APP-no} ${APPKINETICS_SERVE_SOCKET-no}\"""#)
        try world.addApp("com.example.other", "--exec", other)
        try serve("exec appkinetics app run com.example.other")
        XCTAssertEqual(try world.shell("\(call) m").output, "\"no no\"\n")
    }

    func testConnectThatLosesItsServeFails() async throws {
        let hanging = try await world.addConsumer("com.example.hanging")
        let started = Promise<Void>()
        try await hanging.provide("com.example.hang") { _ in
            started.succeed(())
            return try await Promise<Reply?>().value
        }
        let request = line(1, "call", ["to": "com.example.hanging", "service": "com.example.hang", "method": "m"])
        try world.write("request", request.utf8)
        let server = try serve("setsid --wait sh -c 'appkinetics connect --as \(provider) <request; echo $? >status'")
        _ = try startShell("exec \(call) m")
        try await started.value
        try server.finish(after: SIGKILL)
        try await eventually("it has ended") { text(of: "status").hasSuffix("\n") }
        XCTAssertNotEqual(text(of: "status"), "0\n")
    }
}
