import AppKinetics
import KineticsProtocol
import KineticsSystem
import XCTest

/// A sandboxed app is only itself, and never speaks for the person.
final class SandboxIdentityTests: SandboxTestCase {
    func testEachSocketTakesOnlyItsOwn() async throws {
        try addTestApp()
        try world.shell("\(call) echo")
        func refusal(in home: String) throws -> String {
            try world.start(["test-app"], variables: ["APPKINETICS_APP": boxed, "APPKINETICS_HOME": home]).finish()
                .output
        }
        assertContains(try refusal(in: world.folder + "/home"), "may run only in its sandbox")
        try world.shell("mkdir -p other/run; ln -s ../../home/run/sandboxes/\(boxed) other/run/app")
        assertContains(try refusal(in: world.folder + "/other"), "is in no sandbox of")

        let posing = "APPKINETICS_APP=\(consumer) exec \(World.program("test-app"))"
        try world.cli(
            "app", "register", "--bundle-id", boxed, "--allow", "read=" + World.program(""), "--exec",
            world.script("app/pose", posing))
        assertContains(try world.attempt(["app", "run", boxed]).output, "can be no other app")
    }

    func testAnotherProgramMountedAtARegisteredPathIsNotTheApp() throws {
        try world.shell("mkdir bin; cp \(World.program("test-app")) bin/app; cp bin/app bin/other")
        try world.addApp(provider, "--exec", "bin/app", "--provides", testService)
        func start(mounting source: String) throws -> String {
            let words = ["bwrap", "--dev-bind", "/", "/", "--bind", source, world.folder + "/bin/app", "bin/app"]
            return try world.start(words, variables: ["APPKINETICS_APP": provider]).readLine()
        }
        assertContains(try start(mounting: "bin/other"), "error wrongExecutable")
        XCTAssertEqual(try start(mounting: "bin/app"), "ready")
    }

    func testItIsHandedNoPromptAndSpendsNoTries() async throws {
        let askpass = try world.script("app/askpass", "echo asked >&2; echo wrong")
        let wrapper =
            "unset APPKINETICS_LAUNCHED; APPKINETICS_ASKPASS=\(askpass) exec \(World.program("test-app")) 2>&1"
        try world.addApp(
            boxed, "--sandbox", "--allow", "read=" + World.program(""), "--exec", world.script("app/start", wrapper))
        try world.cli("lock")
        let program = try world.start(["appkinetics", "app", "run", boxed], variables: unattended)
        assertContains(try program.readLine(), "appkinetics unlock")
        try world.cli("unlock")
        XCTAssertEqual(try program.readLine(), "ready")
        XCTAssertEqual(try world.audit("wrongPassword"), [])
    }

    func testItCannotNagForThePassword() async throws {
        try addShell()
        var options = AuthorizationOptions()
        options.prompter = { _ in nil }
        let app = try await world.open(boxed, options: options)
        await expectError(.promptCancelled) { try await app.reauthenticate() }
        await expectError(.notAllowed, saying: "turned down") { try await app.reauthenticate() }
    }

    func testItIsNeitherDelegateNorHelperAndChangesNoPassword() async throws {
        try addTestApp()
        try world.cli("policy", "set", "authDelegates", #"["\#(boxed)"]"#)
        expect(try await world.status().delegates, [Product.agentID])
        try world.cli("app", "register", "--bundle-id", provider)
        try expectRefusal(
            "activate", "--as", provider, "--easy", "--helper", boxed, is: "helperUnavailable", saying: "is sandboxed")
        let app = try await world.open(boxed)
        await expectError(.notAllowed) { try await app.changePassword() }
    }
}
