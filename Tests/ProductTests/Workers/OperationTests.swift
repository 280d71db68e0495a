import AppKinetics
import KineticsSystem
import XCTest

/// What a worker, or the program that starts `connect`, can ask of its app.
final class OperationTests: WorkerTestCase {
    func testWorkerCancelsItsOwnCall() throws {
        let slow = try world.addProvider()
        let (worker, _) = try servePuppet()
        let id = try worker.start("call", .order("wait", 1))
        try slow.awaitLine("started 1")
        try worker.notify("cancel", ["id": id])
        XCTAssertEqual(try worker.answer(to: id).at("error", "data", "name"), "cancelled")
        try slow.awaitLine("cancelled 1")
    }

    func testCallGivesProgressErrorsAndDeadlines() throws {
        try world.addProvider()
        let (client, _) = try connect()
        let id = try client.start("call", .order("progress", [[0.5, "Half"]], ["progress": true]))
        XCTAssertEqual(try client.next()["params"], ["id": id, "fraction": 0.5, "message": "Half"])
        XCTAssertEqual(try client.result(of: id), ["params": "done", "attachments": []])
        let data: Value = [
            "name": "serviceError", "domain": .string(testService), "delivered": "yes", "userInfo": ["given": 1],
        ]
        let failed = try client.answer(to: client.start("call", .order("fail", 1)))
        XCTAssertEqual(failed["error"], ["code": 7, "message": "No luck.", "data": data])
        XCTAssertEqual(try client.failure("call", .order("wait", 1, ["timeout": 0.05])), "timedOut")
        let receipt = try client.open("send", .order("echo", 3, ["receipt": true]))
        XCTAssertEqual(try client.run("next", ["handle": receipt]).at("reply", "params"), 3)
        XCTAssertEqual(try client.run("providers", ["service": .string(testService)])[0]?["address"], .string(provider))
    }

    func testStreamIsReadInBatchesAndReleasingItCancelsTheProvider() throws {
        let counter = try world.addProvider()
        let (worker, _) = try servePuppet()
        let whole = try worker.open("stream", .order("count", ["count": 500, "then": "end"]))
        var items: [Value] = []
        var batch: Value = ["done": false]
        while batch["done"] == false {
            batch = try worker.run("next", ["handle": whole])
            items += batch["items"]?.array ?? []
        }
        XCTAssertEqual(items.map { $0["params"]?.integer }, Array(0..<500))
        XCTAssertEqual(batch.at("reply", "params"), "end")

        let open = try worker.open("stream", .order("count", ["count": 0, "then": "wait"], ["progress": true]))
        let waiting = try worker.start("next", ["handle": open])
        XCTAssertEqual(try worker.next("progress")["params"], ["id": waiting, "fraction": 0.5, "message": "Waiting"])
        try worker.run("release", ["handle": open])
        XCTAssertEqual(try worker.answer(to: waiting).at("error", "data", "name"), "cancelled")
        try counter.awaitLine("stream ended: cancelled")
    }

    func testTopicsAndACancelledNextThatLosesNothing() throws {
        let (worker, _) = try servePuppet()
        let (client, _) = try connect()
        let events = try client.open("subscribe", ["topic": "com.example.saved"])
        let givenUp = try client.start("next", ["handle": events])
        try client.notify("cancel", ["id": givenUp])
        XCTAssertEqual(try client.answer(to: givenUp).at("error", "data", "name"), "cancelled")
        XCTAssertEqual(
            try worker.run("publish", ["topic": "com.example.saved", "params": 1]), ["delivered": 1, "givenUp": 0])
        XCTAssertEqual(
            try client.run("next", ["handle": events])["items"],
            [["sender": .string(workerApp), "topic": "com.example.saved", "params": 1]])
        let changes = try client.open("watch")
        XCTAssertEqual(try client.run("next", ["handle": changes])["items"], [["kind": "authorized"]])
    }

    func testFilesAndOpenFiles() throws {
        let (client, _) = try connect()
        try client.run("files.write", ["path": "a/one", "data": "héllo"])
        try client.run("files.makeFolder", ["path": "b"])
        try client.run("files.copy", ["path": "a/one", "to": "b/two"])
        try client.run("files.move", ["path": "b/two", "to": "b/three"])
        try client.run("files.import", ["from": .string(world.write("plain", [0, 255])), "path": "b/four"])
        try client.run("files.remove", ["path": "a"])
        XCTAssertEqual(try client.run("files.item", ["path": "a"]), .null)
        XCTAssertEqual(try client.run("files.list", ["path": "b"]).array?.map { $0.at("name") }, ["four", "three"])
        XCTAssertEqual(try client.run("files.read", ["path": "b/four"]), .bytes(Data([0, 255])))
        XCTAssertEqual(try client.failure("files.read", ["path": "a/one"]), "fileNotFound")

        let file = try client.open("files.open", ["path": "b/three", "mode": "updating"])
        try client.notify("file.write", ["handle": file, "offset": 1, "data": "ee"])
        try client.notify("file.truncate", ["handle": file, "size": 4])
        try client.notify("file.sync", ["handle": file])
        XCTAssertEqual(try client.run("file.size", ["handle": file]), 4)
        XCTAssertEqual(try client.run("file.read", ["handle": file, "offset": 0]), .utf8("heel"))
    }

    func testDraftIsStoredWholeAndInOrderOrNotAtAll() throws {
        let (client, _) = try connect()
        let draft = try client.open("draft.open", ["path": "note"])
        for number in 0..<300 { try client.notify("draft.write", ["handle": draft, "data": "\(number),"]) }
        XCTAssertEqual(try client.run("files.item", ["path": "note"]), .null)
        try client.run("draft.commit", ["handle": draft])
        let spoilt = try client.open("draft.open", ["path": "note"])
        try client.notify("draft.write", ["handle": spoilt, "data": 7])
        XCTAssertEqual(try client.failure("draft.commit", ["handle": spoilt]), "invalidArgument")
        XCTAssertEqual(try client.run("files.read", ["path": "note"]), .utf8((0..<300).map { "\($0)," }.joined()))
    }

    func testStatementsRunInTheOrderOfTheirLinesAndAFailedTransactionKeepsNothing() throws {
        let (worker, _) = try servePuppet()
        let database = try worker.open("sql.open", ["path": "notes.db"])
        let insert: Value = "INSERT INTO t VALUES (?)"
        try worker.notify("sql.execute", ["handle": database, "sql": "CREATE TABLE t (a UNIQUE)"])
        try worker.notify("sql.transaction", ["handle": database, "statements": [["sql": insert, "values": [1]]]])
        try worker.notify("sql.execute", ["handle": database, "sql": insert, "values": [.utf8("b")]])
        let clash: Value = [["sql": insert, "values": [2]], ["sql": insert, "values": [1]]]
        XCTAssertEqual(try worker.failure("sql.transaction", ["handle": database, "statements": clash]), "sqlError")
        let query = try worker.start("sql.query", ["handle": database, "sql": "SELECT a FROM t ORDER BY rowid"])
        try worker.run("release", ["handle": database])
        XCTAssertEqual(try worker.result(of: query), ["columns": ["a"], "rows": [[1], [.utf8("b")]]])
        XCTAssertEqual(try worker.failure("sql.query", ["handle": database, "sql": "SELECT 1"]), "invalidArgument")
    }

    func testWorkerProvidesOnlyWhatIsRegistered() throws {
        let (worker, _) = try servePuppet()
        XCTAssertEqual(try worker.run("provide", ["service": .string(testService)]), .null)
        XCTAssertEqual(try worker.failure("provide", ["service": "com.example.other"]), "serviceNotFound")
    }
}
