import AppKinetics
import Foundation
import KineticsProtocol
import KineticsSystem
import XCTest

final class StreamTests: CallingTestCase {
    func testItemsComeInOrderAndThenTheReply() async throws {
        let stream = try await app.count(["count": 50_000, "then": "last"])
        var next: Int64 = 0
        for try await item in stream {
            guard item.params == .integer(next), stream.reply == nil else { return XCTFail("Item \(next) is wrong.") }
            next += 1
        }
        XCTAssertEqual(next, 50_000)
        XCTAssertEqual(stream.reply?.params, "last")
        await expectError(.invalidArgument, saying: "only once") {
            for try await _ in stream {}
        }
    }

    func testItemArrivesWhileItsHandlerWaits() async throws {
        var items = try await app.count(["count": 2, "then": "wait"]).makeAsyncIterator()
        try await items.read(0..<2)
    }

    func testItemsLargerThanEveryWindowCome() async throws {
        var items = try await app.count(["count": 3, "size": 3_000_000]).makeAsyncIterator()
        try await items.read(0..<3)
        expect(try await items.next()?.params, nil)
    }

    func testItemsCarryAttachmentsInTheirPlace() async throws {
        var names: [Value: String] = [:]
        var numbers: [Value] = []
        for try await item in try await app.count(["count": 1000, "filesEvery": 2]) {
            numbers.append(item.params)
            for file in item.attachments { names[item.params] = String(decoding: try await file.data(), as: UTF8.self) }
        }
        XCTAssertEqual(numbers, (0..<1000).map(Value.integer))
        XCTAssertEqual(names, Dictionary(uniqueKeysWithValues: (0..<500).map { (.integer(2 * $0), "\(2 * $0)") }))
    }

    func testErrorComesAfterTheItemsBeforeIt() async throws {
        var items = try await app.count(["count": 100, "then": "fail"]).makeAsyncIterator()
        try process.awaitLine("stream ended: general")
        try await items.read(0..<100)
        do {
            _ = try await items.next()
            XCTFail("The error was lost.")
        } catch let error as ServiceError {
            XCTAssertEqual(error.code, 7)
        }
        expect(try await items.next()?.params, nil)
    }

    func testItemPastTheLimitsEndsTheStreamAfterTheOthers() async throws {
        var items = try await app.count(["count": 3, "then": "overflow"]).makeAsyncIterator()
        try await items.read(0..<3)
        let error = try await items.readToError(from: 3)
        XCTAssertEqual(error.code, .limitExceeded)
        assertContains(error.message, "16 MiB")
    }

    func testLeavingTheLoopCancelsTheHandler() async throws {
        for order: Value in [[:], ["count": 1, "then": "wait"], ["filesEvery": 1]] {
            let stream = try await app.count(order)
            for try await _ in stream { break }
            try process.awaitLine("stream ended: cancelled")
            withExtendedLifetime(stream) {}
        }
        expect(try await app.ask("echo", 1).params, 1)
    }

    func testDroppingAnUnreadStreamCancelsTheHandler() async throws {
        _ = try await app.count()
        try process.awaitLine("stream ended: cancelled")
    }

    func testCancellingTheReaderCancelsTheHandler() async throws {
        let stream = try await app.count(["count": 0, "then": "wait"])
        let reader = Task { for try await _ in stream {} }
        reader.cancel()
        await expectError(.cancelled, delivered: .yes) { try await reader.value }
        try process.awaitLine("stream ended: cancelled")
    }

    func testDeadlineBoundsTheWholeStream() async throws {
        try await app.ask("echo")
        var items = try await app.count(["count": 2, "then": "wait"], timeout: .seconds(1)).makeAsyncIterator()
        try process.awaitLine("stream ended: cancelled")
        try await items.read(0..<2)
        expect(try await items.readToError(from: 2).code, .timedOut)
    }

    func testProviderThatDiesEndsTheStream() async throws {
        var items = try await app.count().makeAsyncIterator()
        try await items.read(0..<10)
        try process.signal(SIGKILL)
        let error = try await items.readToError(from: 10)
        XCTAssertEqual(error.code, .providerExited)
        XCTAssertEqual(error.delivered, .yes)
    }

    func testStreamLaunchesItsProvider() async throws {
        _ = try process.finish(after: SIGKILL)
        try await eventually("it is gone") { try await world.pids(of: provider).isEmpty }
        var items = try await app.count(["count": 3]).makeAsyncIterator()
        try await items.read(0..<3)
    }

    func testPlainCallOfAStreamingMethodNamesTheCause() async throws {
        await expectError(.invalidParams, delivered: .yes, saying: "call --stream") {
            try await app.ask("count", ["count": 1])
        }
    }

    func testStreamOfAPlainMethodHasOnlyItsReply() async throws {
        let stream = try await app.count(5, method: "echo")
        for try await item in stream { XCTFail("\(item.params) is no item.") }
        XCTAssertEqual(stream.reply?.params, 5)
    }

    func testProviderWithoutTheFeatureIsNamedAndGetsNothing() async throws {
        try world.addApp("com.example.old")
        let old = try await world.open("com.example.old", features: [])
        try await old.provide(testService) { request in
            request.reportProgress(0.5)
            return Reply(params: .bool(request.isStream))
        }
        await expectError(.unsupportedVersion, delivered: .no, saying: "com.example.old lacks") {
            try await app.count(of: "com.example.old")
        }
        let reply = try await app.call("com.example.old", service: testService, method: "m") {
            XCTFail("It was asked for progress, and gave \($0).")
        }
        XCTAssertEqual(reply.params, false)
    }

    func testDefinitionChecksItemsAndRefusesPlainCalls() async throws {
        let definition = """
            {"service-id": "\(testService)", "version": "1", "methods": {"recount": {},
             "count": {"items": {"type": "integer", "maximum": 2}}, "echo": {}}}
            """
        try world.cli("service", "add", "-", input: definition)
        let app = try app
        try await eventually("it is in force") { app.definitions.newestVersion(of: testService) != nil }
        await expectError(.invalidParams, delivered: .no, saying: "call --stream") { try await app.ask("count", [:]) }
        // The provider hears of the definition in its own time.
        try await eventually("the provider refuses the item") {
            var items = try await app.count(["count": 4, "then": "wait"]).makeAsyncIterator()
            try await items.read(0..<3)
            assertContains(try await items.readToError(from: 3).message, "must be at most 2")
            return try process.readLine(startingWith: "stream ended") == "stream ended: invalidParams"
        }
        var items = try await app.count(["count": 1], method: "recount").makeAsyncIterator()
        assertContains(try await items.readToError(from: 0).message, "has no \"items\"")
    }

    func testMonitorShowsAStreamWhenItEnds() async throws {
        let monitor = try world.start(["sh", "-c", "exec appkinetics monitor --json 2>&1"])
        _ = try monitor.readLine()
        for try await _ in try await app.count(["count": 100, "size": 1000]) {}
        let line = try JSONReader.read(Array(monitor.readLine().utf8), source: "A line")
        XCTAssertEqual(line["isStream"], true)
        XCTAssertEqual(line["outcome"], "reply")
        XCTAssertGreaterThan(line["bytes"]?.integer ?? 0, 100_000)
    }
}

extension RunningProcess {
    fileprivate func readLine(startingWith prefix: String) throws -> String {
        var line = try readLine()
        while !line.hasPrefix(prefix) { line = try readLine() }
        return line
    }
}
