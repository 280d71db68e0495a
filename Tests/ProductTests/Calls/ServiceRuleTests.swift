import AppKinetics
import KineticsSystem
import XCTest

/// Definitions and access rules: what may be sent, and by whom.
final class ServiceRuleTests: CallingTestCase {
    private static let definition: String = """
        {"service-id": "com.example.test", "version": "1.0.0", "methods": {
            "echo": {"parameters": {"type": "object", "properties": {"tags": {"type": "array", "items": {"type": "string"}}}}, "attachments": {"max": 0}},
            "describe": {"result": {"type": "string"}}, // The test app answers with an object.
        }}
        """

    func testDefinitionIsCheckedByTheConsumerAndNamesTheField() async throws {
        try world.cli("service", "add", world.write("test.json", Self.definition.utf8))
        assertContains(try world.cli("service", "list").output, "describe, echo")
        XCTAssertEqual(try world.cli("service", "show", testService).json["version"], "1.0.0")
        // With the provider frozen, only the consumer can have refused these.
        try process.freeze()
        try expectRefusal(
            "call", "--as", consumer, testService, "echo", #"{"tags": ["a", 2]}"#, is: "invalidParams",
            saying: "tags[1]")
        try expectRefusal(
            "call", "--as", consumer, testService, "echo", "--attach", "test.json", is: "invalidParams",
            saying: "attachments")
        try expectRefusal(
            "call", "--as", consumer, testService, "record", is: "methodNotFound", saying: "describe, echo")
        try process.signal(SIGCONT)
        try expectRefusal(
            "call", "--as", consumer, testService, "describe", is: "invalidParams", saying: "reply does not fit")
        try world.cli("service", "remove", testService)
        try world.cli("call", "--as", consumer, "--to", provider, "com.example.test", "describe")
    }

    func testDefinitionIsCheckedByTheProviderToo() async throws {
        // This consumer is cut off from news of the definition, as one in another language would be.
        let tap = try Tap(world: world)
        defer { tap.close() }
        let unaware = try await world.open(consumer, home: tap.home)
        tap.withholdsNotices.withLock { $0 = ["state"] }
        try world.cli("service", "add", world.write("test.json", Self.definition.utf8))
        try await eventually("the provider has the definition") { (try? await unaware.ask("record")) == nil }
        await expectError(.invalidParams, delivered: .no, saying: "tags") { try await unaware.ask("echo", ["tags": 1]) }
    }

    func testDisablingAppliesToAnOpenChannelAtOnce() async throws {
        try await app.ask("record", 1)
        let cases: [(String, AppKineticsError.Code)] = [
            ("", .serviceDisabled), (#", "version": "1""#, .versionDisabled),
            (#", "methods": ["record"]"#, .methodDisabled),
        ]
        for (narrowing, code) in cases {
            try world.cli("policy", "set", "disabled", #"[{"service": "\#(testService)"\#(narrowing)}]"#)
            await expectError(code, delivered: .no, saying: "Policy disables") { try await app.ask("record", 2) }
            await expectError(code, delivered: .no) {
                try await app.send(provider, service: testService, method: "record", params: 3)
            }
            try expectRefusal("call", "--as", consumer, testService, "record", is: code.name, saying: testService)
        }
        expect(try await app.ask("recorded").params, [1])
        try world.cli("policy", "set", "disabled", "null")
        try await app.ask("record", 4)
    }

    func testAccessRulesChooseTheConsumers() async throws {
        let friend = try await world.addConsumer("org.friend.app")
        try await app.ask("echo")
        let rules =
            #"{"accessRules": [{"service": "com.example.*", "methods": ["echo"], "allow": ["org.friend.*"]}, {"service": "*", "provider": "\#(provider)", "methods": ["describe"], "deny": ["org.friend.app"]}]}"#
        try world.cli("policy", "apply", world.write("policy.json", rules.utf8))
        await expectError(.notAllowed, delivered: .no, saying: consumer) { try await app.ask("echo") }
        await expectError(.notAllowed, delivered: .no) { try await friend.ask("describe") }
        try world.restartBroker()
        await expectError(.notAllowed, delivered: .no) { try await app.ask("echo") }
        try await app.ask("describe")
        try await friend.ask("echo")
    }

    func testRefusedRequestLaunchesNothing() async throws {
        try world.addApp("com.example.lazy", "--provides", "com.example.lazy", "--", "cat")
        try world.cli("policy", "set", "disabled", #"[{"service": "com.example.lazy"}]"#)
        try expectRefusal(
            "call", "--as", consumer, "com.example.lazy", "any", is: "serviceDisabled", saying: "com.example.lazy")
        XCTAssertFalse(try XCTUnwrap(world.stopBroker()).errors.contains("launched: com.example.lazy"))
    }

    func testBadPolicyIsRefusedWholeWithItsField() throws {
        let before = try world.cli("policy", "show", "--json").json
        let bad = #"{"disabled": [{"service": "a.b"}], "accessRules": [{"service": "a.b", "alow": []}]}"#
        try expectRefusal(
            "policy", "apply", world.write("bad.json", bad.utf8), is: "invalidArgument",
            saying: #""accessRules[0].alow" is not known. Did you mean "allow"?"#)
        try expectRefusal("policy", "set", "disabld", "[]", is: "invalidArgument", saying: #"Did you mean "disabled"?"#)
        XCTAssertEqual(try world.cli("policy", "show", "--json").json, before)
    }
}
