import AppKinetics
import KineticsProtocol
import KineticsSystem
import XCTest

/// What a sandboxed app may call.
final class SandboxCallerTests: SandboxTestCase {
    private func setRule(_ rule: String) throws {
        try world.cli("policy", "set", "accessRules", #"[{"service": "\#(testService)", \#(rule)}]"#)
    }

    /// Has the sandboxed program call the provider.
    @Sendable
    private static func forward(by app: Application) async throws -> Value {
        try await app.ask("forward", ["to": .string(provider), "method": "describe"], of: boxed).params["sender"]
            ?? .null
    }

    func testItCallsWhatItUsesOrIsAllowedByNameAndAsksForTheRest() async throws {
        try world.addProvider()
        try addTestApp()
        let app = try await world.open(consumer)
        try world.cli("app", "register", "--bundle-id", boxed, "--uses", testService)
        expect(try await Self.forward(by: app), .string(boxed))
        try world.cli("app", "register", "--bundle-id", boxed, "--uses", "")
        try setRule(#""allow": ["\#(boxed)", "\#(consumer)"]"#)
        expect(try await Self.forward(by: app), .string(boxed))

        try setRule(#""allow": ["com.example.*"]"#)
        try world.forgetPrompts()
        async let sender = Self.forward(by: app)
        try await eventually("the person is asked") { try await world.status().prompts?.first?.app == boxed }
        try world.cli("unlock")
        expect(try await sender, .string(boxed))
        XCTAssertEqual(
            world.prompts.first?.hasPrefix("Let \(boxed) call the service \(testService) of \(provider)?"), true)
        XCTAssertEqual(try world.summary(of: boxed)["reach"]?["calls"], [.string(testService)])
    }

    func testShellProgramActsForItsOwnAppAndNothingMore() throws {
        try world.addApp(provider, "--provides", testService + "@2", "--", "cat")
        try addShell()
        try world.cli("app", "register", "--bundle-id", boxed, "--uses", testService)
        XCTAssertEqual(try runInside("appkinetics call --as \(boxed) \(testService) echo 7").output, "7\n")
        try runInside("echo kept | appkinetics files --as \(boxed) put - note")
        XCTAssertEqual(try world.cli("files", "--as", boxed, "get", "note").output, "kept\n")
        for (command, cause) in [
            ("files --as \(consumer) get note", "can be no other app"), ("app list", "runs in a sandbox"),
            ("doctor", "runs in a sandbox"), ("call --as \(boxed) a.absent m", "No app provides"),
        ] {
            assertContains(try runInside("! appkinetics \(command)").errors, cause)
        }
    }

    func testCallerIsToldOfAProvidersPromptThatNobodySees() throws {
        try world.addApp(provider, "--provides", "a.echo", "--", "cat")
        try addHandler("appkinetics call --as \(boxed) a.echo say 7")
        let outer = try world.start(["sh", "-c", "exec \(call) go 2>&1"])
        assertContains(try outer.readLine(), "\(boxed) waits for your answer")
        try world.cli("unlock")
        XCTAssertEqual(try outer.finish().output, "7\n")
    }

    func testURLsAndTopicsNeedLeaveToo() async throws {
        try world.addApp(provider, "--scheme", "notes", "--", "touch", "opened")
        try addShell()
        try expectRefusal(
            "open", "--as", boxed, "notes://a", variables: ["APPKINETICS_ASKPASS": "/bin/false"], is: "notAllowed",
            saying: "org.appkinetics.url")
        XCTAssertFalse(Files.exists(world.folder + "/opened"))
        try expectRefusal("publish", "--as", boxed, "a.news", is: "notAllowed", saying: "may not ask again")
        try expectRefusal("subscribe", "--as", boxed, "a.news", is: "notAllowed", saying: "--topic")
        try world.cli("app", "register", "--bundle-id", boxed, "--uses", "a.news", "--subscribes", "a.heard")
        let app = try await world.open(boxed)
        var events = try await app.subscribe("a.heard").makeAsyncIterator()
        try await app.publish("a.news")
        await expectError(.notAllowed) { try await app.publish("a.heard") }
        try world.cli("publish", "--as", consumer, "a.heard", "1")
        expect(try await events.next(), .published(sender: consumer, params: 1))
    }
}
