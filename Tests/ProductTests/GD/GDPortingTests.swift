import AppKinetics
import KineticsContainer
import KineticsSystem
import XCTest

/// What code that was written for the SDK relies on.
final class GDPortingTests: GDTestCase {
    override func setUp() async throws {
        try await super.setUp()
        try world.store(Keyring.cheap(.random(), password: World.password))
        try world.startBroker(development: false)
    }

    private func living(at home: String) -> [String: String?] { ["HOME": home, "CFFIXED_USER_HOME": home] }

    func testIsAuthorizedIsFalseUnderTheLockAndFromTheStartUnderABlock() throws {
        let app = try addGDApp(consumer)
        try world.cli("lock")
        try app.next("state isAuthorized false")
        try world.cli("unlock")
        try app.next("state isAuthorized true")
        try world.cli("app", "block", consumer)
        try app.next("state isAuthorized false")

        let late = try GDApp(consumer, in: world).tell("authorize")
        XCTAssertEqual(try late.next("state reason"), "state reasonNotAuthorized false activated gdLibraryInFront")
        try late.next("event notAuthorized errorBlocked")
        try world.cli("app", "unblock", consumer)
        try late.next("state isAuthorized true")
    }

    func testProviderGetsTheSendersVersionUnlessItHasRegisteredItsOwn() throws {
        let server = try addGDApp(provider, providing: testService, "com.example.own@1.0.0.0")
        let client = try addGDApp(consumer)
        for (sent, received) in [
            ("\(testService)@1.0.0 m", "\(testService) 1.0.0 m"),
            ("com.example.own@1.0.0 m", "com.example.own 1.0.0.0 m"),
            ("com.good.gd.icc@1.0 FRONT_REQ", "com.good.gd.icc 1.0 FRONT_REQ"),
        ] {
            try client.tell("send \(provider) \(sent) none")
            assertContains(try server.next("didReceive"), received)
        }
    }

    func testFileMembersOfTheSDK() throws {
        let app = try addGDApp(consumer, variables: living(at: "/home/first")).tell("ported")
        XCTAssertEqual(
            try app.next("ported"),
            "ported /Documents [a:1,a/skipped:2,a/two words:2,b:1] [/Documents/a,/Documents/a/skipped,/Documents/a/skipped/x,/Documents/a/two words,/Documents/b] 0 a/two words"
        )
        let onDisk = String(try app.next("disk").dropFirst(5))
        XCTAssertTrue(
            try world.files(under: Path.resolved(world.home.container(of: consumer))).contains(onDisk), onDisk)
        XCTAssertEqual(try app.next("disk"), "disk -")
    }

    func testHomeIsNoPartOfAStoredPathAndWhatWasStoredUnderItIsStillFound() throws {
        let server = try addGDApp(provider, providing: testService)
        for (bundleID, stored) in [(consumer, "Documents/file"), ("com.example.old", "home/first/Documents/file")] {
            let first = try addGDApp(bundleID, variables: living(at: "/home/first"))
            if bundleID == consumer {
                try first.tell("write /home/feed/Documents/file other").tell("write /home/first/Documents/file kept")
                try first.tell("activated").next("activated")
                XCTAssertEqual(try world.cli("files", "--as", bundleID, "get", stored).output, "kept")
            } else {
                // This is where release 0.1.0 put it.
                try world.cli("files", "--as", bundleID, "put", "-", stored, input: "kept")
            }
            let second = try GDApp(bundleID, in: world, variables: living(at: "/home/second")).tell("authorize")
            try second.next("event authorized")
            for (app, home) in [(second, "/home/second"), (first, "/home/first")] {
                try app.tell("send \(provider) \(testService) m none \(home)/Documents/file")
                assertContains(try server.next("didReceive"), "[Inbox/\(bundleID)/TIME/Documents/file] [kept]")
            }
            try second.tell("write /home/second/more more").next("written")
            XCTAssertEqual(try first.tell("read /home/first/more").next("read"), "read more")
        }
    }

    func testPathsInSQLLieWhereThoseOfFilesDo() throws {
        let app = try addGDApp(consumer, variables: living(at: "/home/first"))
        XCTAssertEqual(try app.tell("copySQL /home/first/a.db /home/first/b.db").next("copied"), "copied 0 [a.db,b.db]")
        XCTAssertFalse(try world.cli("files", "--as", consumer, "ls").output.contains("home/"))
    }

    func testFolderOfAnotherHomeHidesNothing() throws {
        let app = try addGDApp(consumer, variables: living(at: "/home/second"))
        try world.cli("files", "--as", consumer, "put", "-", "home/first/old", input: "kept")
        try world.cli("files", "--as", consumer, "put", "-", "srv/people/third/far", input: "found")
        XCTAssertEqual(try app.tell("read /home/second/old").next("read"), "read kept")
        try world.cli("files", "--as", consumer, "put", "-", "home/second/new", input: "added")
        XCTAssertEqual(try app.tell("read /home/second/old").next("read"), "read kept")
        XCTAssertEqual(try app.tell("read /home/second/new").next("read"), "read added")

        let third = try GDApp(consumer, in: world, variables: living(at: "/srv/people/third")).tell("authorize")
        try third.next("event authorized")
        XCTAssertEqual(try third.tell("read /srv/people/third/far").next("read"), "read found")
    }

    func testUsersFolderStaysWhereItWasWhenTheDesktopMovesIt() throws {
        var variables = living(at: "/home/first")
        variables["XDG_CACHE_HOME"] = "/home/first/early"
        XCTAssertEqual(try addGDApp(consumer, variables: variables).tell("caches").next("caches"), "caches [/early]")
        variables["XDG_CACHE_HOME"] = "/home/first/late"
        let later = try GDApp(consumer, in: world, variables: variables).tell("authorize")
        try later.next("event authorized")
        XCTAssertEqual(try later.tell("caches").next("caches"), "caches [/early]")
    }

    func testBypassUnlockNeedsAProcessThatHasAuthenticated() throws {
        let authenticated = try addGDApp(consumer)
        let definition = """
            <AppPolicyDefinition><pview><pe ref="s"/></pview><setting name="s"><checkbox>
            <key>GD_SDK_Security_AllowBypassUnlock</key><value>true</value></checkbox></setting></AppPolicyDefinition>
            """
        try world.cli("app-policy", "define", consumer, "-", input: definition)
        try world.cli("app", "add", "--bundle-id", consumer, "--bypass-screen", "call", "--background", "1h")
        try world.cli("permission", "sign", consumer, "bypass-unlock", "--embed")
        let waiting = try GDApp(consumer, in: world)
        try waiting.tell("activated").next("activated")
        try world.cli("lock")
        try waiting.tell("autonomously").next("event backgroundAuthorized")
        XCTAssertEqual(try authenticated.tell("screen call").next("screen"), "screen Bool(true)")
        assertContains(try waiting.tell("screen call").next("log"), "has not authenticated")
        try world.cli("unlock")
        try waiting.next("event authorized")
        try world.cli("lock")
        XCTAssertEqual(try waiting.tell("screen call").next("screen"), "screen Bool(true)")
    }

    func testReturnToTheForegroundAsksForThePasswordWherePolicySaysSo() async throws {
        try world.cli("policy", "set", "passwordOnForeground", "true")
        let app = try addGDApp(
            consumer, variables: ["APPKINETICS_ASKPASS": world.askpass(answering: ["wrong", World.password])])
        let other = try await world.addConsumer(provider)
        try await eventually("the password that was typed for the set-up no longer counts") {
            let latest = try world.cli("log", "--event", "unlocked", "--limit", "1", "--json").json[0]?["time"]?.string
            return try -XCTUnwrap(latest.flatMap(ISO8601.date)).timeIntervalSinceNow > 3
        }

        try await other.bringToFront(consumer)
        XCTAssertEqual(try app.next("event not"), "event notAuthorized errorIdleLockout")
        try app.next("notification GDForegroundRequest")
        try app.next("log The app stays locked")
        XCTAssertNil(other.restriction)
        try world.restartBroker()
        XCTAssertEqual(try app.tell("screen any").next("screen"), "screen Bool(false)")
        try app.tell("authorize").next("event authorized")
        assertContains(world.prompts.last ?? "", "returned to the foreground")
    }

    func testSecondPreferenceUIEntitlementErrorAndLibraryMode() throws {
        let app = try addGDApp(consumer)
        XCTAssertEqual(try app.tell("passwdTwice").next("passwd"), "passwd Bool(true) Bool(false)")
        XCTAssertEqual(try app.tell("entitlement ?").next("entitled"), "entitled [-1]")
        for (mode, isIgnored) in ["GDEnterprise": false, "GDEnterpriseSimulation": true] {
            let manifest = #"{"GDApplicationID": "com.example.app", "GDLibraryMode": "\#(mode)"}"#
            let ending = try world.cli("app", "register", "-", "--bundle-id", "com.example.app", input: manifest)
            XCTAssertEqual(ending.errors.contains("GDLibraryMode"), isIgnored)
        }
    }

    func testLogManagerSavesAReportAndLogsRequestsUnlessPolicyForbids() throws {
        try world.addApp(provider, "--provides", testService, "--", "cat")
        let app = try addGDApp(consumer)
        XCTAssertEqual(
            try app.tell("logs start start cancel cancel").next("logs"),
            "logs [true,false,true,false] [0,0] cancelled 0 -")
        XCTAssertEqual(
            try app.tell("logs resume start suspend").next("logs"), "logs [false,true,true] [0,0] suspended 0 -")
        try app.tell("logs resume").next("logs [true]")
        var words: [String] = []
        while !words.contains("completed") {
            try app.next("notification GDLogUploadStateChange")
            words = try app.tell("logs").next("logs").fields(separatedBy: " ")
        }
        XCTAssertEqual(String(try world.read(words[5]).count), words[4])

        try app.tell("logs detail").tell("send \(provider) \(testService) m native")
        XCTAssertEqual(try app.next("log Request"), "log Request ID to \(provider): \(testService)@1 m.")
        try world.cli("policy", "set", "detailedLogs", #""off""#)
        assertContains(try app.tell("screen any").tell("logs detail start").next("logs"), "logs [false,false] [0,1]")
    }
}
