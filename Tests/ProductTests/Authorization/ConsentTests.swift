import AppKinetics
import Foundation
import KineticsProtocol
import KineticsSystem
import XCTest

final class ConsentTests: PasswordTestCase {
    private let cancelling: [String: String?] = ["APPKINETICS_ASKPASS": "/bin/false"]
    private let call: String = "appkinetics call --as \(consumer) \(testService) echo 1"

    override func setUp() async throws {
        try await super.setUp()
        try world.addApp(provider, "--exec", World.program("test-app"), "--provides", testService)
        try setRule()
    }

    private func setRule(_ more: String = "") throws {
        try world.cli(
            "policy", "set", "accessRules", #"[{"service": "\#(testService)", "ask": ["\#(consumer)"], \#(more)}]"#)
    }

    private var questions: [String] { world.prompts.filter { $0.hasPrefix("Let ") } }

    /// Opens the consumer as the command line, with a person who answers each prompt when `answer` returns.
    private func openConsumer(_ answer: @escaping @Sendable () async throws -> String? = { World.password })
        async throws
        -> (app: Application, prompts: Guarded<Int>)
    {
        let prompts = Guarded(0)
        var options = AuthorizationOptions()
        options.prompter = { _ in
            prompts.withLock { $0 += 1 }
            return try await answer()
        }
        return (try await world.open(consumer, options: options), prompts)
    }

    func testOnePromptComesBeforeTheLaunchAndIsRememberedUntilRevoked() async throws {
        let askpass = try world.script(
            "watching",
            "echo \"$1\" >>prompts; appkinetics log --event launched | grep -c \(provider) >launches; echo \(World.password.shellWord)"
        )
        try world.cli("call", "--as", consumer, testService, "echo", variables: ["APPKINETICS_ASKPASS": askpass])
        XCTAssertEqual(questions.count, 1)
        assertContains(questions[0], "Let \(consumer) call the service \(testService) of \(provider)?")
        XCTAssertEqual(try world.read("launches"), Array("0\n".utf8))
        try world.restartBroker()
        try world.shell(call)
        XCTAssertEqual(questions.count, 1)
        let listed = try world.cli("consent", "list", "--json").json[0]
        XCTAssertEqual(
            [listed?["caller"], listed?["provider"], listed?["service"]],
            [consumer, provider, testService].map(Value.string))

        XCTAssertEqual(try world.cli("consent", "revoke", consumer, "com.example.other", "--json").json, [])
        try world.cli("consent", "revoke", consumer, testService)
        try world.shell(call)
        XCTAssertEqual(questions.count, 2)
        XCTAssertEqual(try ["consentGiven", "consentRevoked", "refused"].map { try world.audit($0).count }, [2, 1, 0])
    }

    func testSimultaneousCallersShareThePromptAndTheirDeadlinesWait() async throws {
        _ = try world.startTestApp(provider)
        let typed = Promise<Void>()
        let (app, prompts) = try await openConsumer {
            try await typed.value
            return World.password
        }
        let timeout = Duration.seconds(4)
        async let reply = app.ask("echo", 1, timeout: timeout)
        try await eventually("the prompt is up") { prompts.value == 1 }
        let other = try world.start(["sh", "-c", "exec \(call) --timeout 4 2>&1"])
        assertContains(try other.readLine(), "Waiting")
        let began = Instant.now
        try await eventually("the deadlines have passed") { Instant.now > began + timeout + .milliseconds(100) }
        typed.succeed(())
        expect(try await reply.params, 1)
        XCTAssertEqual(try other.finish().output, "1\n")
        XCTAssertEqual(prompts.value + questions.count, 1)
    }

    func testRefusalIsNotAllowedAndSilencesTheAppUntilThePersonActs() async throws {
        try expectRefusal(
            "call", "--as", consumer, testService, "echo", variables: cancelling, is: "notAllowed",
            saying: "has refused")
        try world.restartBroker()
        try world.addApp("com.example.second", "--provides", testService, "--", "cat")
        for address in [provider, "com.example.second"] {
            try expectRefusal(
                "call", "--as", consumer, "--to", address, testService, "echo", is: "notAllowed",
                saying: "may not ask again for 5 min")
        }
        XCTAssertEqual(questions, [])
        expect(try await world.pids(of: provider), [])
        XCTAssertEqual(try world.audit("consentRefused").count, 1)

        try expectRefusal(
            "consent", "grant", consumer, testService, "--to", provider, variables: cancelling, is: "promptCancelled",
            saying: "cancelled")
        try world.cli("consent", "grant", consumer, testService, "--to", provider)
        try world.shell(call + " --to \(provider)")
        XCTAssertEqual(questions.count, 1)
    }

    func testTakingTheQuestionBackCountsAsARefusal() async throws {
        let (app, prompts) = try await openConsumer { try await Promise<String?>().value }
        let asking = Task { try await app.ask("echo") }
        try await eventually("the prompt is up") { prompts.value == 1 }
        asking.cancel()
        await expectError(.cancelled, delivered: .no) { try await asking.value }
        try await eventually("it counts") { try world.audit("consentRefused").count == 1 }
        await expectError(.notAllowed, delivered: .no, saying: "may not ask again") { try await app.ask("echo") }
        XCTAssertEqual(prompts.value, 1)
    }

    func testAppThatKnowsThePasswordCannotAnswerForThePerson() async throws {
        let asker = "com.example.asker"
        try world.addApp(asker, "--exec", World.program("test-app"), "--provides", testService)
        try world.cli("policy", "set", "accessRules", #"[{"service": "*", "ask": ["\#(asker)"]}]"#)
        // It has the askpass program that gives the password.
        _ = try world.startTestApp(asker)
        let app = try await world.open(consumer)
        async let reply = app.ask("forward", ["to": .string(provider), "method": "echo", "params": 5], of: asker)
        try await eventually("the question waits") { try await world.status().prompts?.first?.app == asker }
        XCTAssertEqual(questions, [])
        try world.cli("unlock")
        expect(try await reply.params, 5)
        XCTAssertEqual(questions.count, 1)
    }

    func testRequestsOnAnOpenChannelWaitInOrderAndRunOnce() async throws {
        try setRule(#""methods": ["record"]"#)
        let (app, prompts) = try await openConsumer()
        try await app.ask("echo")
        let file = try await app.files.attachment(at: "note")
        for isOnLane in [false, true] {
            try world.cli("consent", "revoke", consumer)
            if isOnLane { try await world.earnLane(for: app) }
            let before = try await app.ask("recorded").params.array?.count ?? 0
            try await withThrowingTaskGroup(of: Void.self) { group in
                for number in 0..<20 {
                    // Each starts on the loop, and so has been sent before the next starts.
                    group.addTask(executorPreference: app.executor) {
                        try await app.ask("record", .integer(Int64(number)))
                    }
                }
                try await group.waitForAll()
            }
            let recorded = try await app.ask("recorded").params.array?.dropFirst(before) ?? []
            XCTAssertEqual(Array(recorded), (0..<20).map(Value.integer))
        }
        try world.cli("consent", "revoke", consumer)
        try await app.ask("record", .bytes(Data(count: 3 << 20)), attaching: [file])
        XCTAssertEqual(prompts.value, 3)
    }

    func testRevokingEndsALaneAndAStream() async throws {
        let (app, _) = try await openConsumer()
        var items = try await app.count().makeAsyncIterator()
        try await items.read(0..<10)
        let lane = try await world.earnLane(for: app)
        try world.cli("consent", "revoke", consumer)
        XCTAssertTrue(lane.isShutDown)
        expect(try await items.readToError(from: 10).code, .notAllowed)
    }

    func testConsentLapsesForNewRequestsOnALaneToo() async throws {
        let (app, prompts) = try await openConsumer()
        var items = try await app.count().makeAsyncIterator()
        try await world.earnLane(for: app)
        try setRule(#""askAgainAfter": 3"#)
        XCTAssertNotEqual(try world.cli("consent", "list", "--json").json[0]?["expires"], .null)
        try await eventually("it has asked twice more") {
            try await app.ask("echo")
            return prompts.value >= 3
        }
        try await items.read(0..<5000)
    }

    func testConsentEndsWithTheCallersActivationAndTheProvidersRegistration() throws {
        try world.shell(call)
        try world.cli("app", "wipe", consumer, "--yes")
        try world.activate(consumer)
        XCTAssertEqual(try world.cli("consent", "list", "--json").json, [])
        try world.shell(call)
        try world.cli("app", "remove", provider)
        XCTAssertEqual(try world.cli("consent", "list", "--json").json, [])
        XCTAssertEqual(questions.count, 2)
    }

    func testTopicAsksTooAndAMissingServiceDoesNot() throws {
        try world.cli("policy", "set", "accessRules", #"[{"service": "*", "ask": ["*"]}]"#)
        try expectRefusal(
            "call", "--as", consumer, "--to", provider, "type.your.password", "m", is: "serviceNotFound",
            saying: "does not provide")
        for _ in 0..<2 { try world.cli("publish", "--as", consumer, "com.example.news") }
        XCTAssertEqual(questions.count, 1)
        assertContains(questions[0], "use the topic com.example.news")
    }
}
