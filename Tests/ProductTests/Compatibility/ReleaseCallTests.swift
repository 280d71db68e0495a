import AppKinetics
import KineticsProtocol
import KineticsSystem
import XCTest

/// Calls between release 0.1.0 and this one, through the broker of each.
final class ReleaseCallTests: ReleaseTestCase {
    /// More than a frame, a window and a chunk of a secure file hold.
    private let contents: Data = Data(randomBytes(300_000))

    func testOldAndNewAppsCallEachOtherWithAttachments() async throws {
        for broker in Release.allCases {
            _ = try await makeHome(broker: broker)
            let driver = try await world.addConsumer()
            let passed = try await driver.files.attachment(named: "passed", contents: contents)
            for release in Release.allCases {
                try addTestApp(release)
                try startTestApp(release)
                try cli(release, "files", "--as", release.app, "put", "-", "own", input: release.rawValue)
            }
            for caller in Release.allCases {
                let callee = caller.other.app
                let params: Value = ["bulk": .bytes(contents), "real": 1.0, "text": "e\u{301}"]
                let reply = try await driver.have(
                    caller, call: callee, "echo", params, attaching: [passed], storedFile: "own")
                XCTAssertEqual(reply.params, params)
                expect(try await reply.contentsByName, ["passed": contents, "own": Data(caller.rawValue.utf8)])
                expect(try await driver.have(caller, call: callee, "describe").params["sender"], .string(caller.app))
                expect(
                    try await driver.have(caller, call: callee, "read", storedFile: "own").params,
                    [["own", .bytes(Data(caller.rawValue.utf8))]])

                try await driver.have(caller, call: callee, "keep", attaching: [passed])
                expect(
                    try await driver.have(caller, call: callee, "fetch", "passed").contentsByName, ["passed": contents])
                await expectError(.methodNotFound) { try await driver.have(caller, call: callee, "unheard-of") }
                do {
                    try await driver.have(caller, call: callee, "fail", 5)
                    XCTFail("The service's error was lost.")
                } catch let error as ServiceError {
                    XCTAssertEqual(error.code, 7)
                    XCTAssertEqual(error.userInfo, ["given": 5])
                }
            }
        }
    }

    func testStreamsAndTopicsNameWhatIsOldAndProgressIsLeftOut() async throws {
        for broker in Release.allCases {
            _ = try await makeHome(broker: broker)
            let driver = try await world.addConsumer()
            try addTestApp(.old)
            try startTestApp(.old)
            let culprit = broker == .old ? "The running broker" : Release.old.app
            await expectError(.unsupportedVersion, delivered: .no, saying: "\(culprit) lacks the feature") {
                try await driver.count(method: "record", of: Release.old.app)
            }
            let reply = try await driver.call(Release.old.app, service: testService, method: "recorded") {
                XCTFail("There can be no progress, and yet there was \($0).")
            }
            XCTAssertEqual(reply.params, [])
            guard broker == .old else { continue }
            await expectError(.unsupportedVersion, saying: culprit) { try await driver.publish(testTopic) }
            await expectError(.unsupportedVersion, saying: culprit) { try await driver.subscribe(testTopic) }
        }
    }

    func testBusyChannelGetsALaneOnlyWhereAllThreeAreNew() async throws {
        for broker in Release.allCases {
            _ = try await makeHome(broker: broker)
            let driver = try await world.addConsumer()
            for release in Release.allCases {
                try addTestApp(release)
                try startTestApp(release)
            }
            for number in 0..<2 * Int64(Limits.requestsBeforeLane) {
                for caller in Release.allCases {
                    let reply = try await driver.have(caller, call: caller.other.app, "echo", .integer(number))
                    XCTAssertEqual(reply.params, .integer(number))
                }
            }
            expect(try await world.lanes(of: Release.old.app), 0)
            expect(try await world.lanes(of: Release.new.app), broker == .new ? 1 : 0)
        }
    }

    func testLaneIsGivenUpToAnOldBroker() async throws {
        let broker = try await makeHome(broker: .new)
        let driver = try await world.addConsumer()
        try addTestApp(.new)
        try startTestApp(.new)
        let lane = try await world.earnLane(for: driver, to: Release.new.app)
        try broker.finish(after: SIGKILL)
        _ = try await startBroker(.old)
        try await eventually("the lane is given up") { lane.isShutDown }
        expect(try await driver.ask("echo", 1, of: Release.new.app).params, 1)
    }

    func testServeAnswersTheOtherReleasesAppsAndCommands() async throws {
        for broker in Release.allCases {
            for server in Release.allCases {
                _ = try await makeHome(broker: broker)
                let caller = server.other
                let driver = try await world.addConsumer()
                try addApp(provider, "--provides", testService, by: server)
                try startServe(server, handler: #"cp "$APPKINETICS_INBOX"/plan "$APPKINETICS_OUTBOX"/copy; cat"#)
                try addTestApp(caller)
                try startTestApp(caller)

                let plan = try await driver.files.attachment(named: "plan", contents: contents)
                let reply = try await driver.have(caller, call: provider, "any", ["n": 1], attaching: [plan])
                XCTAssertEqual(reply.params, ["n": 1])
                expect(try await reply.contentsByName, ["copy": contents])

                let ending = try cli(
                    caller, "call", "--as", consumer, "--to", provider, testService, "any", "[2]", "--attach",
                    world.write("plan", contents), "--save", "saved")
                XCTAssertEqual(ending.output, "[2]\n")
                XCTAssertEqual(Data(try world.read("saved/copy")), contents)
            }
        }
    }

    func testBrokerLaunchesTheOtherReleasesApp() async throws {
        for broker in Release.allCases {
            _ = try await makeHome(broker: broker)
            try addApp(consumer, by: broker)
            try addTestApp(broker.other)
            let pid = try cli(broker, "call", "--as", consumer, testService, "describe").json["pid"]?.integer
            try assertProcess(Int32(XCTUnwrap(pid)), runs: "test-app", of: broker.other)
        }
    }

    func testEachAgentUnlocksTheAppsOfBothReleases() async throws {
        for broker in Release.allCases {
            for agent in Release.allCases {
                _ = try await makeHome(broker: broker)
                try await startAgent(agent)
                try addTestApp(agent.other)
                try cli(agent, "app", "register", "--bundle-id", agent.app, "--exec", agent.program("test-app"))
                try cli(agent.other, "activate", "--as", agent.app, "--easy")
                for release in Release.allCases {
                    try cli(release, "lock")
                    let refused = try world.start([release.program("test-app")], variables: answering("not it"))
                    assertContains(try refused.finish().output, "error wrongPassword")
                    try world.forgetPrompts()
                    try startTestApp(release).finish(after: SIGKILL)
                    XCTAssertEqual(world.prompts.count, 1)
                }
                try await assertOnlyAgent(isOf: agent)
            }
        }
    }
}
