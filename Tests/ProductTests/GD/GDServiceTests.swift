import AppKinetics
import KineticsSystem
import XCTest

final class GDServiceTests: GDTestCase {
    override func setUp() async throws {
        try await super.setUp()
        try world.startBroker()
    }

    func testEveryCallbackComesInItsOrder() throws {
        let server = try addGDApp(provider, providing: testService + "@1.0.0")
        let client = try addGDApp(consumer)
        try client.tell("write docs/a.txt first").tell("write b ").tell(
            "send \(provider) \(testService) echo one /docs/a.txt b")
        let there = "Inbox/\(consumer)/TIME"
        let back = "Inbox/\(provider)/TIME/Inbox/\(consumer)/TIME"
        XCTAssertEqual(
            try server.callbacks(7),
            [
                "willReceive \(consumer) 2", "willReceiveFile \(there)/docs/a.txt 5", "willReceiveFile \(there)/b 0",
                "didReceive \(consumer) \(testService) 1.0.0 echo Int(1) [\(there)/docs/a.txt,\(there)/b] [first,] ID",
                "didStartSending \(consumer) \(there)/docs/a.txt", "didStartSending \(consumer) \(there)/b",
                "didFinishSending \(consumer) [\(there)/docs/a.txt,\(there)/b]",
            ])
        XCTAssertEqual(
            try client.callbacks(7),
            [
                "clientDidStartSending \(provider) /docs/a.txt", "clientDidStartSending \(provider) b",
                "clientDidFinishSending \(provider) [/docs/a.txt,b]",
                "clientWillReceive \(provider) 2", "clientWillReceiveFile \(back)/docs/a.txt 5",
                "clientWillReceiveFile \(back)/b 0",
                "clientDidReceive \(provider) Int(1) [\(back)/docs/a.txt,\(back)/b] ID",
            ])
    }

    func testRequestsKeepTheirOrderAndIDsAndMayBeAnsweredLaterOnce() throws {
        let server = try addGDApp(provider, providing: testService)
        let client = try addGDApp(consumer)
        for _ in 0..<30 { try client.tell("send \(provider) \(testService) silent none") }
        let ids = try (0..<30).map { _ in String(try client.next("sent", exactly: true).suffix(36)) }
        XCTAssertEqual(try ids.map { _ in String(try server.next("didReceive", exactly: true).suffix(36)) }, ids)
        try server.tell("reply \(ids[7])").tell("reply \(ids[7])")
        XCTAssertEqual(
            try client.next("clientDidReceive", exactly: true), "clientDidReceive \(provider) late [] \(ids[7])")
        assertContains(try server.next("log"), "was dropped")
    }

    func testGDConsumerKeepsTypesWithAnAsyncProvider() async throws {
        try world.addProvider()
        let client = try addGDApp(consumer)
        let app = try await world.addConsumer("com.example.observer")
        for sample in ["native", "bridged", "none"] {
            try client.tell("send \(provider) \(testService) record \(sample)").next("clientDidFinishSending")
        }
        let native: Value = [true, 1, 1.0, -2, 0.5, "é", .bytes(Data([1])), .null, .null, ["k": [7]]]
        expect(
            try await app.ask("recorded").params, [native, [true, 1, 1.0, 1, "s", .bytes(Data()), ["k": 0]], .null])
        assertContains(
            try client.tell("send \(provider) \(testService) echo native").next("clientDidReceive"),
            "[Bool(true),Int(1),Double(1.0),Int(-2),Double(0.5),é,Data(1 bytes),NSNull,NSNull,{k:[Int(7)]}]")
    }

    func testAsyncConsumerCallsAGDProvider() async throws {
        let server = try addGDApp(provider, providing: testService, "com.good.gdservice.transfer-file")
        let app = try await world.addConsumer()
        let file = try await app.files.attachment(named: "f", contents: Data([9]))
        let reply = try await app.ask("echo", [true, 1, 1.0], attaching: [file])
        XCTAssertEqual(reply.params, [true, 1, 1.0])
        expect(try await reply.attachments.first?.data(), Data([9]))
        await expectError(.methodNotFound, delivered: .yes, saying: "Not here.") { try await app.ask("unknown") }
        // The definition says that success is silent, so the call ends when the callback has returned.
        expect(
            try await app.call(
                provider, service: "com.good.gdservice.transfer-file", method: "transferFile", attachments: [file]
            ).params, .null)
        let waiting = Task { try await app.ask("silent").params }
        let id = try XCTUnwrap(
            server.next("didReceive \(consumer) \(testService) 1.0.0.0 silent", exactly: true).fields(separatedBy: " ")
                .last)
        try server.tell("reply \(id)")
        expect(try await waiting.value, "late")
    }

    func testErrorsComeByEachOfTheThreeRoutes() throws {
        _ = try addGDApp(provider, providing: testService)
        let client = try addGDApp(consumer)
        let thrown = [
            ("com.example.absent \(testService) echo one", "3 No app"),
            ("\(provider) \(testService) echo date", #"8 params["when"][1] is of type Date"#),
            ("\(provider) \(testService) echo huge", "8 params[0] does not fit"),
            ("\(provider) \(testService) echo one absent", "8 An attachment"),
            ("\(provider) com.good.gdservice.transfer-file transferFile none", "8 The request does not fit"),
        ]
        for (arguments, error) in thrown {
            assertContains(try client.tell("send " + arguments).next("threw"), "NSError(GDServicesErrorDomain \(error)")
        }
        assertContains(
            try client.tell("send \(provider) \(testService) fail one").next("clientDidReceive"),
            "NSError(\(testService) 5 No. {retry:Int(3)})")
        assertContains(
            try client.tell("send \(provider) \(testService) unknown one").next("clientDidReceive"),
            "NSError(GDServicesErrorDomain 6 Not here.")
        let afterwards = try client.tell("send \(provider) com.example.other any one").next("clientDidReceive")
        for part in ["NSError(GDServicesErrorDomain 4 ", "{delivered:no}"] { assertContains(afterwards, part) }
    }

    func testCancellingWorksUntilDeliveryAndSilencesTheRequest() throws {
        let server = try addGDApp(provider, providing: testService)
        let client = try addGDApp(consumer)
        server.process.freeze()
        let ids = try (0..<3).map { _ in
            try client.tell("send \(provider) \(testService) echo one").next("sent", exactly: true).suffix(36)
        }
        XCTAssertEqual(try client.tell("cancel \(provider) \(ids[1])").next("cancelled"), "cancelled Bool(true)")
        XCTAssertEqual(try client.tell("cancel \(provider)").next("cancelled"), "cancelled Bool(true)")
        server.process.signal(SIGCONT)
        try client.tell("send \(provider) \(testService) echo none")
        XCTAssertEqual(
            try client.callbacks(2),
            ["clientDidFinishSending \(provider) []", "clientDidReceive \(provider) NSNull [] ID"])
        assertContains(try server.next("didReceive"), "echo NSNull")
        XCTAssertEqual(try client.tell("cancel \(provider)").next("cancelled"), "cancelled Bool(false)")
    }

    func testSendersPathCannotLeaveItsMessagesFolder() async throws {
        let server = try addGDApp(provider, providing: testService)
        let app = try await world.addConsumer()
        var files: [Attachment] = []
        for folder in ["../../..", "/x/../y", nil, "f"] {
            files.append(try await app.files.attachment(named: "f", contents: Data()))
            files[files.count - 1].folder = folder
        }
        try await app.ask("echo", attaching: files)
        let expected = ["f", "x/y/f", "f (2)", "f (3)/f"].map { "Inbox/\(consumer)/TIME/\($0)" }.joined(separator: ",")
        assertContains(try server.next("didReceive"), "[\(expected)]")
    }

    func testFrontRequestAndBringToFront() throws {
        let blind = try addGDApp(provider)
        let client = try addGDApp(consumer, variables: ["WAYLAND_DISPLAY": "wayland-test"])
        try blind.tell("send \(consumer) com.good.gd.icc FRONT_REQ none")
        assertContains(try client.next("didReceive"), "\(provider) com.good.gd.icc 1 FRONT_REQ")
        XCTAssertEqual(try client.tell("bring \(provider)").next("brought"), "brought Bool(true)")
        try blind.next("notification GDForegroundRequestNotification \(consumer)")
        XCTAssertEqual(try blind.tell("bring \(consumer)").next("brought"), "brought Bool(false)")
    }

    func testExamplesTalkToEachOtherAndToTheAsyncOnes() throws {
        let greetings = "com.good.gd.example.services.greetings"
        try world.addApp(consumer, "--exec", World.program("gd-greetings-client"))
        for (program, reply) in [
            ("gd-greetings-server", "Hello, \(consumer)! I have read 12 bytes.\n"),
            ("greetings-provider", "Thank you for note.txt (12 bytes).\n"),
        ] {
            try world.addApp(provider, "--exec", World.program(program), "--provides", greetings)
            XCTAssertEqual(try world.start(["gd-greetings-client"]).finish().output, reply)
            try world.cli("app", "remove", provider)
        }
    }
}
