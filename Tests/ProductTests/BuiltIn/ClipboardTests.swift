import AppKinetics
import KineticsProtocol
import KineticsSystem
import XCTest

final class ClipboardTests: PasswordTestCase {
    private static let service: String = "org.appkinetics.clipboard"

    override func setUp() async throws {
        try await super.setUp()
        try world.addApp(provider)
    }

    private func copy(_ text: String, _ options: String...) throws {
        _ = try World.succeeded(world.attempt(["clipboard", "--as", consumer, "copy"] + options, input: text), options)
    }

    private func paste(as app: String = provider) throws -> String {
        try world.cli("clipboard", "--as", app, "paste").output
    }

    private var desktop: String { String(decoding: (try? world.read("desktop")) ?? [], as: UTF8.self) }

    /// Gives the service a desktop whose clipboard is a file.
    private func addDesktop(wayland: Bool = true) throws {
        let file = world.folder + "/desktop"
        try world.script("bin/wl-copy", "if [ \"$1\" = --clear ]; then rm \(file); else cat >\(file); fi")
        try world.script("bin/wl-paste", "[ \"$1\" = --no-newline ] && cat \(file)")
        try world.script("bin/xclip", "case $* in '-selection clipboard -in') cat >\(file) ;; *) cat \(file) ;; esac")
        world.brokerVariables["PATH"] = "\(world.folder)/bin:\(world.environment["PATH"] ?? "")"
        try world.restartBroker()
        world.environment[wayland ? "WAYLAND_DISPLAY" : "DISPLAY"] = "absent"
    }

    func testBytesPassBetweenAppsThroughARestartAndReachNoDisk() async throws {
        XCTAssertEqual(try paste(), "")
        let secret = randomBytes(16).hex
        try world.write("content", secret.utf8 + randomBytes(Limits.clipboardBytes - secret.utf8.count))
        try world.shell("appkinetics clipboard --as \(consumer) copy <content")
        try world.restartBroker()
        let oversized = try world.shell("! { cat content; echo; } | appkinetics clipboard --as \(consumer) copy")
        assertContains(oversized.errors, "8 MiB at most")
        let app = try await world.open(consumer)
        await expectError(.limitExceeded, saying: "8 MiB at most") {
            let params: Value = ["data": .bytes(Data(count: Limits.clipboardBytes + 1))]
            return try await app.call(Self.service, service: Self.service, method: "copy", params: params)
        }
        try world.shell("appkinetics clipboard --as \(provider) paste | cmp - content")
        for path in try world.files(under: world.home.data) + world.files(under: world.home.volatileFolder()) {
            XCTAssertNil(Data(try world.read(path)).range(of: Data(secret.utf8)), path)
        }
        try world.cli("clipboard", "--as", provider, "clear")
        XCTAssertEqual(try paste(), "")
    }

    func testLockEmptiesItAndOtherUsersAreKeptOut() async throws {
        try copy("secret")
        try world.addApp("com.example.foreign", user: "other@example.com")
        try expectRefusal(
            "clipboard", "--as", "com.example.foreign", "paste", is: "enterpriseUserNotMatch", saying: "different users"
        )
        try expectRefusal("files", "--as", Self.service, "ls", is: "notAllowed", saying: "keeps secrets")
        let app = try await world.open(provider)
        try world.cli("policy", "set", "passwordOnForeground", "true")
        try await app.bringToFront(Self.service)
        XCTAssertEqual(try paste(), "secret")
        try world.cli("lock")
        await expectError(.locked) { try await app.call(Self.service, service: Self.service, method: "paste") }
        XCTAssertEqual(try paste(), "")
    }

    func testNewerOfTheTwoClipboardsIsPastedAndALockTakesACopyBack() async throws {
        try addDesktop()
        try world.write("desktop", "outside".utf8)
        XCTAssertEqual(try paste(), "outside")
        try copy("private", "--private")
        XCTAssertEqual([desktop, try paste()], ["outside", "private"])
        try copy("shared")
        XCTAssertEqual([desktop, try paste()], ["shared", "shared"])
        try world.write("desktop", "newer".utf8)
        XCTAssertEqual(try paste(), "newer")
        try world.cli("clipboard", "--as", consumer, "clear")
        XCTAssertEqual([desktop, try paste()], ["newer", ""])
        try copy("orphan")
        try world.cli("app", "stop", Self.service)
        XCTAssertEqual(desktop, "")
        try copy("blocked")
        try world.cli("app", "block", Self.service)
        try await eventually("the desktop has lost it") { desktop.isEmpty }
        try world.cli("app", "unblock", Self.service)
        try copy("last")
        try world.cli("lock")
        try await eventually("the desktop has lost it") { desktop.isEmpty }
    }

    func testNoOtherAppCanTakeItsCalls() throws {
        for claim in [["--scheme", Self.service.uppercased()], ["--provides", Self.service]] {
            let ending = try world.attempt(["app", "register", "--bundle-id", provider] + claim)
            assertContains(ending.errors, "no other app can have it")
        }
    }

    func testLockDuringACopyFailsItAndLeavesNothing() throws {
        try addDesktop()
        // The desktop's tool runs in the middle of the copy, so the lock comes from there.
        try world.script(
            "bin/wl-copy",
            "cd \(world.folder); if [ \"$1\" = --clear ]; then rm desktop; else cat >desktop; appkinetics lock; fi")
        let copying = try world.attempt(["clipboard", "--as", consumer, "copy"], input: "late", variables: unattended)
        assertContains(copying.errors, "locked")
        XCTAssertEqual([desktop, try paste()], ["", ""])
    }

    func testPolicyShutsEachDirectionExceptForAnExemptApp() throws {
        try addDesktop(wayland: false)
        try world.cli("policy", "set", "preventDataLeakageOut", "true")
        try copy("inside")
        XCTAssertEqual([desktop, try paste()], ["", "inside"])
        try world.write("desktop", "outside".utf8)
        XCTAssertEqual(try paste(), "outside")
        try world.cli("policy", "set", "preventDataLeakageIn", "true")
        XCTAssertEqual(try paste(), "inside")

        let key = "blackberry.security.EnableNativePasteboardAccess"
        let definition = """
            <AppPolicyDefinition><setting name="s"><checkbox><key>\(key)</key><value>true</value></checkbox></setting>
            <pview><pview key="iOSNativePasteboard"><pe ref="s"/></pview></pview></AppPolicyDefinition>
            """
        try world.cli("app-policy", "define", consumer, "-", input: definition)
        XCTAssertEqual([try paste(as: consumer), try paste()], ["outside", "inside"])
        try copy("exempt")
        XCTAssertEqual(desktop, "exempt")
        try world.cli("clipboard", "--as", provider, "copy", input: "bound")
        XCTAssertEqual(desktop, "")
    }
}
