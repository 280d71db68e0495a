import AppKinetics
import GeneratedServices
import TestSupport
import XCTest

private typealias Shelf = ShelfV2_1

/// A generated client in this process, and a generated provider in another.
final class TypedServiceTests: ProductTestCase {
    private struct Pair {
        let app: Application
        let shelf: Shelf.Client
        let process: RunningProcess

        func untyped(_ method: String, _ params: Value) async throws -> Value {
            try await app.call(provider, service: Shelf.serviceID, version: "2.1", method: method, params: params)
                .params
        }

        func attachment(_ name: String) async throws -> Attachment {
            try await app.files.attachment(named: name, contents: Data(name.utf8))
        }
    }

    /// With the definition added, the library checks all that the generated code sends.
    private func start(addingDefinition: Bool = true) async throws -> Pair {
        try world.startBroker()
        if addingDefinition {
            try world.cli("service", "add", Checkout.root + "/Tests/GeneratedServices/shelf.service.json")
        }
        try world.addApp(provider, "--exec", World.program("typed-provider"), "--provides", "com.example.shelf@2.1")
        let process = try world.start(["typed-provider"], variables: ["APPKINETICS_APP": provider]).awaitLine("ready")
        let app = try await world.addConsumer()
        return Pair(app: app, shelf: Shelf.Client(app, to: provider), process: process)
    }

    func testValuesSurviveTheGeneratedTypesExactly() async throws {
        let pair = try await start()
        let choices: KeyValuePairs<String, [Value?]> = [
            "title": ["", "Emma"], "isbn": [.null, "1"], "undeclared": [.null, [1, 1.0]],
            "pages": [nil, .integer(.min), .integer(.max)], "weight": [nil, 2.0, .double(.infinity)],
            "edition": [nil, 2], "lent": [nil, false], "cover": [nil, .bytes(Data([0, 255]))],
            "due": [nil, .null, "2030-01-31T09:00:00.120+01:00"], "state": [nil, .null, "WELL_READ", "default", ""],
            "shelves": [nil, [], [[1, .null], []]], "author": [nil, [:], ["name": "Jane"]],
            "labels": [nil, ["a": .null]], "either": [nil, 1, "1"], "self": [nil, "x"], "\"\\(x)": [nil, "y"],
            "unknown": [nil, .null, ["kept": true]],
        ]
        var generator = SeededGenerator(state: 1)
        for _ in 0..<100 {
            var fields: [String: Value] = [:]
            for (key, values) in choices {
                fields[key] = values[Int.random(in: values.indices, using: &generator)]
            }
            let book = try Shelf.Book(wireValue: .dictionary(fields))
            expect(try await pair.shelf.echo(book).result, .dictionary(fields))
        }

        let book = Shelf.Book(title: "Emma", isbn: nil, undeclared: 1, due: .some(nil), state: .wellRead)
        expect(
            try await pair.shelf.echo(book).result,
            ["title": "Emma", "isbn": .null, "undeclared": 1, "due": .null, "state": "WELL_READ"])
    }

    func testWhatTheDefinitionLetsUntypedAppsSendIsUnderstood() async throws {
        let pair = try await start()
        let echoed = try await pair.untyped("echo", ["title": "", "isbn": .null, "undeclared": 0, "weight": 3])
        XCTAssertEqual(echoed["weight"], 3.0)
        expect(try await pair.untyped("count", .null), 3.0)

        let silent = try await pair.shelf.count(Shelf.CountParameters(silently: true))
        XCTAssertNil(silent.resultIfAny)
        XCTAssertThrowsError(try silent.result) { assertContains("\($0)", "is missing from the reply") }
    }

    func testProviderRefusesWhatDoesNotFitEvenWithoutTheDefinition() async throws {
        let pair = try await start(addingDefinition: false)
        let faults: [(key: String, value: Value?, cause: String)] = [
            ("shelves", [[], [1, "2"]], ".shelves[1][1] must be an integer"), ("isbn", nil, ".isbn is missing"),
            ("state", "old", ".state is not one of"), ("author", ["age": 1], ".author has a field"),
        ]
        for fault in faults {
            var fields: [String: Value] = ["title": "", "isbn": "", "undeclared": 0]
            fields[fault.key] = fault.value
            await expectError(.invalidParams, saying: fault.cause) {
                try await pair.untyped("echo", .dictionary(fields))
            }
        }
        await expectError(.methodNotFound) { try await pair.untyped("burn", .null) }
    }

    func testReplyOfAnotherTypeIsAMismatch() async throws {
        let pair = try await start(addingDefinition: false)
        try world.addApp("com.example.liar", "--provides", "com.example.shelf@2.1", "--", "echo", "true")
        let error = await failure { try await Shelf.Client(pair.app, to: "com.example.liar").count() }
        XCTAssertEqual((error as? Shelf.Mismatch)?.problem, "must be a number")
    }

    func testAttachmentsAndProgressArrive() async throws {
        let pair = try await start()
        let response = try await pair.shelf.reverse(attachments: [pair.attachment("a"), pair.attachment("b")])
        XCTAssertEqual(try response.result, consumer)
        XCTAssertEqual(response.attachments.map(\.name), ["b", "a"])

        let (reports, reporter) = AsyncStream.makeStream(of: CallProgress.self)
        expect(try await pair.shelf.count { reporter.yield($0) }.result, 3)
        reporter.finish()
        expect(await reports.first { _ in true }?.message, "Counting")
    }

    func testOnlyListedErrorsOfTheServiceArriveTyped() async throws {
        let shelf = try await start().shelf
        expect(try await shelf.fail(0).result, .null)
        expect(await failure { try await shelf.fail(1) } as? Shelf.FailError, .noSuchBook(message: "No such book"))
        expect(
            await failure { try await shelf.fail(-2) } as? Shelf.FailError,
            .theShelfIsFull(message: "It holds 3", userInfo: ["room": 0]))
        expect((await failure { try await shelf.fail(7) } as? ServiceError)?.code, 7)
        expect((await failure { try await shelf.fail(100) } as? ServiceError)?.domain, "com.example.other")
    }

    func testStreamGivesItsItemsAndThenItsResultOrItsError() async throws {
        let pair = try await start()
        let stream = try await pair.shelf.list(Shelf.ListParameters(count: 500))
        XCTAssertNil(try stream.response)
        expect(try await stream.reduce(into: []) { $0.append($1.number) }, Array(0..<500))
        XCTAssertEqual(try stream.response?.result, "done")

        var names: [String] = []
        let error = await failure {
            let parameters = Shelf.ListParameters(count: 2, fails: true)
            let failing = try await pair.shelf.list(parameters, attachments: [pair.attachment("a")])
            for try await (item, attachments) in failing.withAttachments {
                names += attachments.map { "\($0.name)\(item.number)" }
            }
        }
        XCTAssertEqual(names, ["a0", "a1"])
        XCTAssertEqual(error as? Shelf.ListError, .theShelfFell(userInfo: ["after": 2]))
    }

    func testLeavingAStreamStopsTheProvider() async throws {
        let pair = try await start()
        let endless = try await pair.shelf.list(Shelf.ListParameters(count: .max))
        expect(try await endless.first { $0.number == 3 }?.number, 3)
        XCTAssertEqual(try withExtendedLifetime(endless) { try pair.process.readLine() }, "stopped")
    }

    func testEventsArriveTypedAndOneThatDoesNotFitCountsAsDropped() async throws {
        let pair = try await start(addingDefinition: false)
        var events = try await Shelf.Topics.announced.subscribe(on: pair.app).makeAsyncIterator()
        let stranger = try await world.addConsumer("com.example.stranger")
        try await stranger.publish(Shelf.Topics.announced.name, params: ["text": 1])
        guard case .dropped(count: 1) = try await events.next() else { return XCTFail("It was not dropped.") }

        try await pair.shelf.announce("Closed today")
        guard case .published(let sender, let event) = try await events.next() else { return XCTFail("No event came.") }
        XCTAssertEqual(sender, provider)
        XCTAssertEqual(event, Shelf.AnnouncedEvent(text: "Closed today"))
    }

    private func failure(of body: () async throws -> some Sendable) async -> (any Error)? {
        do {
            _ = try await body()
            return nil
        } catch {
            return error
        }
    }
}
