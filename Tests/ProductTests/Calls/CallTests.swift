import AppKinetics
import KineticsProtocol
import KineticsSystem
import XCTest

/// A broker, the test app as provider, and a consumer in the test's own process.
class CallingTestCase: ProductTestCase {
    private var parties: (process: RunningProcess, app: Application)?

    var process: RunningProcess { get throws { try XCTUnwrap(parties).process } }
    var app: Application { get throws { try XCTUnwrap(parties).app } }

    override func setUp() async throws {
        try await super.setUp()
        try world.startBroker()
        parties = (try world.addProvider(), try await world.addConsumer())
    }

    override func tearDown() async throws {
        parties = nil
        try await super.tearDown()
    }

    /// Starts a call that the provider holds until "release", and returns once its handler runs.
    func startWaitingCall(_ tag: Int64 = 1, attaching attachments: [Attachment] = [], timeout: Duration? = patience)
        throws -> Task<Value, any Error>
    {
        let app = try app
        let call = Task { try await app.ask("wait", .integer(tag), attaching: attachments, timeout: timeout).params }
        try process.awaitLine("started \(tag)")
        return call
    }
}

final class CallTests: CallingTestCase {
    func testEveryTypeOfValueComesBackExactly() async throws {
        let value: Value = [
            "null": .null, "true": true, "one": 1, "real": 1.0, "least": .integer(.min), "most": .integer(.max),
            "bytes": .bytes(Data([0, 255])),
            "nested": [[], [:], ["": ""]], "text": "e\u{301}\u{0}😀",
        ]
        let reply = try await app.ask("echo", value).params
        XCTAssertEqual(reply, value)
        XCTAssertEqual(reply["text"]?.string.map { Array($0.utf8) }, Array("e\u{301}\u{0}😀".utf8))
    }

    func testCodableTypesTravel() async throws {
        struct Note: Codable, Equatable {
            let title: String
            let tags: [String]
            let body: Data
            let due: Date?
        }
        let note = Note(title: "Plan", tags: ["a"], body: Data([1]), due: Date(timeIntervalSince1970: 1_800_000_000))
        expect(try await app.call(provider, service: testService, method: "echo", encoding: note).params.decode(), note)
    }

    func testHandlerLearnsWhoAsksAndForWhat() async throws {
        expect(
            try await app.ask("describe").params,
            [
                "sender": .string(consumer), "service": .string(testService), "version": "1.0.0.0",
                "expectsReply": true, "hasDeadline": true, "pid": .integer(Int64(try process.pid)),
            ])
    }

    func testServiceErrorKeepsItsCodeMessageAndUserInfo() async throws {
        do {
            try await app.ask("fail", 3)
            XCTFail("The call succeeded.")
        } catch let error as ServiceError {
            XCTAssertEqual(
                error, ServiceError(code: 7, message: "No luck.", userInfo: ["given": 3], domain: testService))
        }
    }

    func testUnknownAppServiceVersionAndMethodAreToldApart() async throws {
        await expectError(.applicationNotFound, delivered: .no, saying: "Did you mean \(provider)?") {
            try await app.ask("echo", of: "com.example.provder")
        }
        await expectError(.serviceNotFound, delivered: .no, saying: testService) {
            try await app.call(provider, service: "com.example.other", method: "echo")
        }
        await expectError(.serviceVersionNotFound, delivered: .no, saying: "1.0.0.0") {
            try await app.call(provider, service: testService, version: "2", method: "echo")
        }
        await expectError(.serviceNotFound, delivered: .no) {
            try await app.send(provider, service: "com.example.other", method: "echo")
        }
        await expectError(.methodNotFound, saying: "nothing") { try await app.ask("nothing") }
        await expectError(.invalidArgument, delivered: .no) {
            try await app.call(provider, service: "no spaces", method: "echo")
        }
        expect(try await app.ask("echo", 1).params, 1)
    }

    func testLargestParametersPassAndLargerAreRefused() async throws {
        let largest = Value.bytes(Data(randomBytes(Limits.parameterBytes - 5)))
        let isIntact = try await app.ask("echo", largest).params == largest
        XCTAssertTrue(isIntact)
        let tooDeep = (0...Limits.parameterDepth).reduce(Value.null) { inner, _ in [inner] }
        for excess in [
            .bytes(Data(count: Limits.parameterBytes)), tooDeep,
            .array(Array(repeating: .null, count: Limits.parameterItems)),
        ] {
            await expectError(.limitExceeded, delivered: .no) { try await app.ask("echo", excess) }
        }
        expect(try await app.ask("echo", 1).params, 1)
    }

    func testSendsArriveInOrderAndMayBeAnswered() async throws {
        let numbers = (0..<200).map { Value.integer($0) }
        for number in numbers { try await app.send(provider, service: testService, method: "record", params: number) }
        expect(try await app.ask("recorded").params, .array(numbers))
        let receipt = try await app.send(provider, service: testService, method: "wait", params: 5)
        try await app.ask("release")
        expect(try await receipt.reply().params, 5)
    }

    func testMoreCallsThanTheWindowHoldsAllEndRightly() async throws {
        let app = try app
        let padding = Value.bytes(Data(count: 2000))
        let mismatches = try await withThrowingTaskGroup(of: Bool.self) { group in
            for number in 0..<Int64(3 * Limits.unansweredCalls) {
                group.addTask { try await app.ask("echo", [.integer(number), padding]).params[0] == .integer(number) }
            }
            return try await group.reduce(0) { $0 + ($1 ? 0 : 1) }
        }
        XCTAssertEqual(mismatches, 0)
    }

    func testDeadlineReachesTheHandler() async throws {
        try await app.ask("echo")
        let call = try startWaitingCall(timeout: .milliseconds(500))
        await expectError(.timedOut, saying: "0.5 s") { try await call.value }
        try process.awaitLine("cancelled 1")
    }

    func testCancellationReachesTheHandler() async throws {
        let call = try startWaitingCall()
        // This reply acknowledges the earlier request too.
        try await app.ask("echo")
        call.cancel()
        await expectError(.cancelled, delivered: .yes) { try await call.value }
        try process.awaitLine("cancelled 1")
    }

    func testCallersDeathCancelsTheHandler() throws {
        let caller = try world.start(["appkinetics", "call", "--as", consumer, testService, "wait", "4"])
        try process.awaitLine("started 4")
        try caller.finish(after: SIGKILL)
        try process.awaitLine("cancelled 4")
    }

    func testHandlerCanCallItsCallerAndItself() async throws {
        try await app.provide(testService) { Reply(params: ["asked by": .string($0.sender)]) }
        expect(
            try await app.ask("forward", ["to": .string(consumer), "method": "any"]).params,
            ["asked by": .string(provider)])
        expect(try await app.ask("forward", ["to": .string(provider), "method": "echo", "params": 9]).params, 9)
    }

    // Fault 18.
    func testOneAppProvidesManyServicesAndVersions() async throws {
        let services = [("com.example.a", "1.0.0.0"), ("com.example.a", "2.1"), ("com.example.b", "1.0.0.0")]
        try world.addApp("com.example.many", "--exec", World.program("test-app"))
        _ = try world.startTestApp("com.example.many", "com.example.a", "com.example.a@2.1.0", "com.example.b")
        for (service, version) in services + services {
            let seen = try await app.call("com.example.many", service: service, version: version, method: "describe")
                .params
            XCTAssertEqual([seen["service"], seen["version"]], [.string(service), .string(version)])
        }
        try await app.provide(testService) { _ in nil }
        await expectError(.invalidArgument, saying: "already provided") {
            try await app.provide(testService, version: "1") { _ in nil }
        }
    }

    func testClosedAppRefusesFurtherUse() async throws {
        await (try app).close()
        try await app.waitUntilClosed()
        await expectError(.cancelled, delivered: .no, saying: "closed") { try await app.ask("echo") }
        await expectError(.notAuthorized, saying: "closed") { try await app.files.list() }
    }
}
