import AppKinetics
import KineticsSystem
import XCTest

final class ReleaseConsentTests: ReleaseTestCase {
    func testOldProviderIsAskedAboutAndOldCallerIsToldHowToGetConsent() async throws {
        try world.store(.cheap(.random(), password: World.password))
        try await startBroker(.new)
        try addTestApp(.old)
        try startTestApp(.old)
        try world.addApp(consumer)
        try world.cli("policy", "set", "accessRules", #"[{"service": "*", "methods": ["describe"], "ask": ["*"]}]"#)
        let call = [Release.old.program("appkinetics"), "call", "--as", consumer, testService, "describe"]
        assertContains(try world.start(call).finish().errors, "appkinetics consent grant \(consumer) \(testService)")

        var options = AuthorizationOptions()
        options.prompter = { _ in World.password }
        let app = try await world.open(consumer, options: options)
        try await app.ask("echo", of: Release.old.app)
        try await app.ask("describe", of: Release.old.app)
        XCTAssertEqual(try world.start(call).finish().code, 0)
    }

    func testOldProgramRunsInASandboxButNotUnderAnOldBroker() async throws {
        try world.store(.cheap(.random(), password: World.password))
        let old = try await startBroker(.old)
        try expectRefusal(
            "app", "register", "--bundle-id", boxed, "--sandbox", is: "unsupportedVersion",
            saying: "Nothing was registered")
        try old.finish(after: SIGTERM)
        try await startBroker(.new)
        try world.addApp(boxed, "--sandbox", "--exec", Release.old.program("test-app"), "--provides", testService)
        try world.addApp(consumer)
        XCTAssertEqual(try world.cli("call", "--as", consumer, testService, "describe").json["pid"], 2)
    }
}
