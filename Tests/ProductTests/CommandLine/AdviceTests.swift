import KineticsModel
import KineticsSystem
import XCTest

/// The command line says what it did, and its advice is right and safe to follow.
final class AdviceTests: ProductTestCase {
    override func setUp() async throws {
        try await super.setUp()
        try world.startBroker()
        try world.addApp(consumer)
        try world.addApp(provider, "--provides", "com.me.secrets", "--provides", "com.good.gfeservice.send-email")
    }

    func testEveryKindOfPolicyNameThatMatchesNothingDrawsAWarning() throws {
        let cases: [(key: String, json: String, warning: String)] = [
            ("accessRules", #"[{"service": "com.me.secret", "allow": []}]"#, #"Did you mean "com.me.secrets"?"#),
            ("accessRules", #"[{"service": "*", "deny": ["com.example.consumr"]}]"#, "\"com.example.consumr\""),
            ("accessRules", #"[{"service": "*", "allow": ["org.none.*"]}]"#, "\"org.none.*\""),
            ("disabled", #"[{"service": "com.me.secrets", "version": "2"}]"#, "version 2"),
            ("disabled", #"[{"service": "com.good.gfeservice.send-email", "methods": ["send"]}]"#, "method \"send\""),
            ("disabled", #"[{"service": "com.me.secrets", "provider": "com.none"}]"#, "\"com.none\""),
            ("disabled", #"[{"service": "com.me.secrets", "provider": "\#(consumer)"}]"#, "does not provide"),
            ("appConfig", #"{"com.example.Provider": {}}"#, "\"com.example.Provider\""),
        ]
        for (key, json, warning) in cases {
            let file = try world.write("policy", "{\"\(key)\": \(json)}".utf8)
            assertContains(try world.cli("policy", "apply", file).errors, warning)
            assertContains(try world.cli("policy", "set", key, json).errors, warning)
            let shown = try world.cli("policy", "show", "--json")
            assertContains(shown.errors, warning)
            XCTAssertEqual(try shown.json.dictionary?.count, 20)
            XCTAssertEqual(try world.troubles(in: "policy").map { $0.message.contains(warning) }, [true], warning)
        }
        assertContains(try world.cli("policy", "set", "authDelegates", #"["com.none"]"#).errors, "\"com.none\"")
    }

    func testPolicyWhoseNamesAllMatchDrawsNoWarning() throws {
        let policy = """
            {"appConfig": {"\(consumer)": {}},
             "disabled": [{"service": "org.appkinetics.url"}, {"service": "com.me.*", "methods": ["any"]},
                {"service": "com.good.gfeservice.send-email", "version": "1", "methods": ["sendEmail"]}],
             "accessRules": [{"service": "com.me.secrets", "provider": "\(provider)", "allow": ["com.example.*"]}]}
            """
        XCTAssertEqual(try world.cli("policy", "apply", "-", input: policy).errors, "")
        XCTAssertEqual(try world.troubles(in: "policy").count, 0)
    }

    func testRegisteringSaysAndLogsThatItUndoesAWithdrawal() throws {
        XCTAssertEqual(try world.cli("app", "register", "--bundle-id", provider).errors, "")
        for withdrawn in [provider + "@1.0.0.0", provider] {
            try world.cli("entitlement", "withdraw", withdrawn, "--yes")
            assertContains(try world.cli("app", "register", "--bundle-id", provider).errors, "had been withdrawn")
            assertContains(
                try world.cli("log", "--event", "entitlementChanged", "--limit", "1").output, "Granted \(provider)")
        }
    }

    func testNothingDestructiveIsOfferedAsAGuess() throws {
        let mistakes = [
            "app locks a.b", "app wide a.b", "app step a.b", "app remote a.b", "app clock a.b", "rest", "wipe", "look",
            "files rn a",
            "app remove a.b --wide",
        ]
        for mistake in mistakes {
            let ending = try world.attempt(mistake.fields(separatedBy: " "))
            XCTAssertEqual(ending.code, 2, mistake)
            XCTAssertFalse(ending.errors.contains("Did you mean"), ending.errors)
        }
        assertContains(try world.attempt(["app", "lists"]).errors, "Did you mean \"app list\"?")
    }

    func testDoctorKnowsThatATextPinentryCannotUseTheDisplay() throws {
        func troubles(with pinentry: String) throws -> [String] {
            try world.troubles(in: "prompts", variables: ["DISPLAY": ":none", "APPKINETICS_PINENTRY": pinentry]).map(
                \.message)
        }
        let graphical = try world.script("graphical", "echo OK; echo D gnome3; echo OK")
        XCTAssertEqual(try troubles(with: graphical), [])
        assertContains(try troubles(with: world.script("broken", "exit 127")).joined(), "does not answer")
        for name in ["pinentry-tty", "pinentry-curses"] {
            try XCTSkipIf(Path.program(named: name) == nil, "\(name) is not installed.")
            assertContains(try troubles(with: name).joined(), "cannot use the display")
        }
    }
}
