import AppKinetics
import KineticsSystem
import XCTest

/// Each test starts from a state in which every condition holds, and breaks one.
class PrivilegeTestCase: PasswordTestCase {
    private static let definition: String = """
        <AppPolicyDefinition><pview><pview key="features"><pe ref="bypass"/><pe ref="background"/></pview></pview>
        <setting name="bypass"><checkbox><key>MayBypass</key><value>true</value></checkbox></setting>
        <setting name="background"><select><key>GD_SDK_Security_AllowBackgroundAuthorize</key><value>30</value><options ref="periods"/></select></setting>
        <dl name="periods" dtype="number"><dv><value>0</value></dv><dv><value>0.0001</value></dv><dv><value>30</value></dv></dl></AppPolicyDefinition>
        """

    override func setUp() async throws {
        try await super.setUp()
        try world.addApp(provider, "--exec", World.program("test-app"), "--provides", testService)
        for app in [provider, consumer] {
            try world.cli("app-policy", "define", app, world.write("policy.xml", Self.definition.utf8))
            try register(app, permissions: ["bypass-unlock", "background-authorize"].map { try entry($0, for: app) })
        }
    }

    func entry(_ permission: String, for app: String) throws -> String {
        try world.cli("permission", "sign", app, permission).output
    }

    /// Returns the warnings about permissions.
    @discardableResult
    func register(_ app: String, permissions: [String]) throws -> [String] {
        let manifest = """
            <plist><dict><key>CFBundleIdentifier</key><string>\(app)</string><key>GDApplicationID</key><string>\(app)</string>
            <key>GDBypassUnlockPolicySetting</key><string>MayBypass</string>
            <key>GDBypassUnlockViewControllers</key><array><string>IncomingCall</string></array>
            <key>GDPermissions</key><array>\(permissions.joined())</array></dict></plist>
            """
        return try world.cli("app", "register", world.write("Info.plist", manifest.utf8)).errors.fields(
            separatedBy: "\n"
        ).filter { $0.contains("grants nothing") }
    }

    /// Entries that are signed by another registrar, signed for another app, or altered.
    func invalidEntries(_ permission: String, for app: String, other: String) throws -> [String] {
        let elsewhere = try world.cli(
            "run", "--", "sh", "-ec", "appkinetics app register --bundle-id $0 >&2; appkinetics permission sign $0 $1",
            app, permission
        ).output
        let borrowed = try entry(permission, for: other)
        return [
            elsewhere, borrowed, borrowed.replacing(other, with: app),
            try entry(permission, for: app).replacing("AppKineticsHMACv1", with: "RSAv1"),
        ]
    }
}

final class BypassUnlockTests: PrivilegeTestCase {
    private var caller: Application?

    override func setUp() async throws {
        try await super.setUp()
        _ = try world.startTestApp(provider)
        caller = try await world.open(consumer)
        expect(try await verdict(on: "Contacts"), "shown")
        try world.cli("lock")
        expect(try await verdict(), "shown")
    }

    private func verdict(on screen: String = "IncomingCall") async throws -> String {
        try await XCTUnwrap(caller).ask("show", .string(screen)).params.decode()
    }

    func testScreenMustBeDeclared() async throws { assertContains(try await verdict(on: "Contacts"), "not declared") }

    func testPolicyMustAllowIt() async throws {
        try world.cli("app-policy", "set", provider, "MayBypass", "false")
        assertContains(try await verdict(), "policy does not allow")
    }

    func testPermissionMustBeValid() async throws {
        for entry in try invalidEntries("bypass-unlock", for: provider, other: consumer) {
            XCTAssertEqual(try register(provider, permissions: [entry]).count, 1)
            assertContains(try await verdict(), "no valid Bypass Unlock permission")
        }
    }

    func testUserMustHaveAuthenticatedSinceTheProcessStarted() async throws {
        try await world.killProcesses(of: provider)
        try world.start(["test-app"], variables: ["TEST_APP_IS_AUTONOMOUS": "1"]).awaitLine(
            "event backgroundAuthorized")
        assertContains(try await verdict(), "has not authenticated since")
        try world.cli("unlock")
        try world.cli("lock")
        expect(try await verdict(), "shown")
    }
}

final class BackgroundAuthorizeTests: PrivilegeTestCase {
    private let readNote: [String] = ["files", "--as", consumer, "get", "note", "--background"]

    override func setUp() async throws {
        try await super.setUp()
        try assertNoteOpens()
        try world.cli("lock")
        XCTAssertEqual(try world.attempt(readNote).output, "kept")
    }

    private func assertRefused(because cause: String, line: UInt = #line) throws {
        try expectRefusal(
            "files", "--as", consumer, "get", "note", "--background", is: "locked", saying: cause, line: line)
    }

    private func keys() throws -> [String] { try Files.list(world.home.volatileFolder() + "/background") }

    func testCronJobCallsAScriptProviderWhileTheUserIsAway() async throws {
        let script = "com.example.script"
        try world.addApp(script, "--provides", "com.example.sync", "--", "cat")
        try world.cli("app-policy", "define", script, "policy.xml")
        try world.cli("permission", "sign", script, "background-authorize", "--embed")
        try world.cli("files", "--as", script, "ls")
        try world.cli("lock")
        try world.forgetPrompts()
        try world.restartBroker()
        XCTAssertEqual(
            try world.cli("call", "--as", consumer, "com.example.sync", "now", "1", variables: unattended).output, "1\n"
        )
        XCTAssertEqual(world.prompts, [])
        expect(try await world.status().locked, true)
    }

    func testKeyRestsOnlyInMemory() throws {
        let folder = try world.home.volatileFolder()
        XCTAssertTrue(Files.isMemoryBacked(folder))
        let key = Data(try world.read("\(folder)/background/\(consumer)"))
        for path in try world.files(under: world.home.data) {
            XCTAssertNil(Data(try world.read(path)).range(of: key), path)
        }
    }

    func testAppMustHaveStartedInTheBackground() throws {
        let terminal = try PseudoTerminal()
        let ending = try withExtendedLifetime(terminal) {
            try terminal.start(["appkinetics"] + readNote, in: world).finish()
        }
        assertContains(ending.errors, "foreground of a terminal")
    }

    func testAppMustAskForIt() throws {
        try expectNoteShut(variables: ["APPKINETICS_ASKPASS": "false"], is: "promptCancelled", saying: "cancelled")
    }

    func testPolicyMustAllowIt() throws {
        try world.cli("app-policy", "set", consumer, "GD_SDK_Security_AllowBackgroundAuthorize", "0")
        try assertRefused(because: "policy does not allow")
        XCTAssertEqual(try keys(), [])
    }

    func testAppMustHaveBeenUnlockedSinceTheMachineStarted() throws {
        try world.stopBroker()
        try world.home.removeVolatileFiles()
        try world.startBroker(development: false)
        try world.cli("unlock")
        try world.cli("lock")
        try assertRefused(because: "not been unlocked since the machine started")
    }

    func testPasswordMustHaveBeenTypedWithinThePeriod() async throws {
        try world.cli("app-policy", "set", consumer, "GD_SDK_Security_AllowBackgroundAuthorize", "0.0001")
        try await eventually("the key has expired") { try keys().isEmpty }
        try assertRefused(because: "within its policy's period")
    }

    func testPermissionMustBeValid() throws {
        for entry in try invalidEntries("background-authorize", for: consumer, other: provider) {
            XCTAssertEqual(try register(consumer, permissions: [entry]).count, 1)
            try assertRefused(because: "no valid Background Authorize permission")
        }
    }

    func testMachineMustNotBeInLowPowerMode() throws {
        try world.write("power", "low-power\n".utf8)
        try assertRefused(because: "low power")
        try world.write("power", "balanced\n".utf8)
        XCTAssertEqual(try world.attempt(readNote).output, "kept")
    }

    func testRemoteLockAndWipeDeleteTheKey() throws {
        try world.cli("app", "lock", consumer)
        XCTAssertEqual(try keys(), [])
        try world.cli("recover", "--as", consumer, input: world.cli("app", "unlock-key", consumer).output)
        try assertNoteOpens()
        XCTAssertEqual(try keys(), [consumer])
        try world.cli("app", "wipe", consumer, "--yes")
        XCTAssertEqual(try keys(), [])
    }
}
