import KineticsSystem
import XCTest

final class GDRuntimeTests: GDTestCase {
    override func setUp() async throws {
        try await super.setUp()
        try world.startBroker(development: false)
    }

    func testProgrammaticActivationAndUseBeforeIt() throws {
        try world.cli("app", "register", "--bundle-id", consumer, "--exec", World.program("gd-test-app"))
        let app = try GDApp(consumer, in: world)
        for command in ["write a b", "send \(provider) \(testService) m one"] {
            assertContains(try app.tell(command).next("threw"), "not authorized yet")
        }
        XCTAssertEqual(try app.tell("activated").next("activated"), "activated Bool(false)")
        XCTAssertEqual(try app.tell("sql").next("sql"), "sql 23 -1")
        XCTAssertEqual(
            try app.tell("activate \(World.user) AAAAA-AAAAA-AAAAA").next("event"),
            "event notAuthorized errorProgrammaticActivationCredentialsFailed")
        try app.tell("activate \(World.user) \(world.accessKey(for: consumer).trimmed)")
        for state in [
            "activationState false inProgress", "activationState false activated",
            "isAuthorized true activated applicationInFront",
        ] { try app.next("state " + state) }
        try app.next("event authorized errorNone")
        XCTAssertEqual(try app.tell("activated").next("activated"), "activated Bool(true)")
    }

    func testLocksBlocksAndWipeArriveAsEvents() throws {
        let app = try addGDApp(consumer)
        try world.cli("lock")
        try app.next("state userInterfaceState false activated gdLibraryInFront")
        try app.next("event notAuthorized errorIdleLockout")
        try app.tell("write a b").next("written")
        try app.tell("authorize").next("event authorized")
        try app.tell("block").next("event notAuthorized errorBlocked")
        try app.tell("unblock").next("event authorized")
        try app.tell("lock").next("event notAuthorized errorRemoteLockout")
        try world.cli("recover", "--as", consumer, input: world.cli("app", "unlock-key", consumer).output)
        try app.tell("authorize").next("event authorized")
        try world.cli("app", "wipe", consumer, "--yes")
        try app.next("event notAuthorized errorWiped")
        for command in ["write a b", "send \(provider) \(testService) m one"] {
            assertContains(try app.tell(command).next("threw"), "has been wiped")
        }
    }

    func testSettingsDiscoveryAndTheirUpdates() throws {
        let app = try addGDApp(consumer)
        try world.cli("policy", "set", "appConfig", #"{"\#(consumer)": {"config": "text"}}"#)
        try app.next("event remoteSettingsUpdate")
        let definition =
            #"<AppPolicyDefinition><pview><pe ref="s"/></pview><setting name="s"><checkbox><key>on</key></checkbox></setting></AppPolicyDefinition>"#
        try world.cli("app-policy", "define", consumer, world.write("policy.xml", definition.utf8))
        try app.next("notification GDPolicyUpdateNotification")
        XCTAssertEqual(
            try app.tell("settings").next("settings"),
            #"settings \#(World.user) text {on:Bool(false)} {"on":false} agent"#)
        try world.addApp(provider, "--provides", testService, "--", "cat")
        try world.cli(
            "policy", "set", "serverProviders",
            #"[{"entitlementID": "a.b", "services": ["a.b"], "servers": [{"server": "s.example.com", "port": 1}]}]"#)
        try app.next("event servicesUpdate")
        XCTAssertEqual(
            try app.tell("providers").next("providers"), "providers [\(provider) application,s.example.com server]")
        XCTAssertEqual(try app.tell("entitlement a.b").next("entitled"), "entitled [1.0.0.0]")
    }

    func testReauthenticationAndPasswordChange() async throws {
        let app = try addGDApp(
            consumer,
            variables: [
                "APPKINETICS_ASKPASS": world.askpass(answering: [World.password, "wrong", World.password, "changed"])
            ])
        for (timeout, result) in [(60, "success"), (60, "errorFailedAuth"), (0, "errorInvalidRequest")] {
            XCTAssertEqual(
                try app.tell("reauthenticate \(timeout)").next("notification GDReauth"),
                "notification GDReauthNotification \(result)")
        }
        let before = try world.read("home/data/keyring")
        XCTAssertEqual(try app.tell("passwd").next("passwd"), "passwd Bool(true)")
        try await eventually("the password has changed") { try world.read("home/data/keyring") != before }
    }

    func testAutonomousAuthorizationNeedsTheRightPolicy() throws {
        try world.addApp(consumer, "--exec", World.program("gd-test-app"))
        let app = try GDApp(consumer, in: world)
        XCTAssertEqual(try app.tell("autonomously").next("autonomously"), "autonomously Bool(false)")
        try world.cli("policy", "set", "requirePassword", "false")
        try app.tell("autonomously").next("event authorized")
    }

    func testRawSQLiteHandleWritesNoPlainText() throws {
        XCTAssertEqual(try addGDApp(consumer).tell("sql").next("sql"), "sql 0 0")
        assertContains(try world.cli("files", "--as", consumer, "get", "notes.db").output, "PLAINTEXT")
        for path in try world.files(under: world.home.data) {
            XCTAssertNil(Data(try world.read(path)).range(of: Data("PLAINTEXT".utf8)))
        }
    }

    func testFileManagerHandlesAndStreams() throws {
        let app = try addGDApp(consumer).tell("files")
        XCTAssertEqual(try app.next("files"), "files Jello world! [c,c/b,c/g] 12")
        assertContains(try app.next("threw"), "GDFileManagerErrorDomain 106")
        assertContains(try app.next("threw"), "GDFileManagerErrorDomain 102")
    }
}
