import AppKinetics
import KineticsProtocol
import KineticsSystem
import TestSupport
import XCTest

final class AppPolicyTests: ProductTestCase {
    private static let definition: String = """
        <?xml version="1.0" encoding="utf-8"?>
        <apd:AppPolicyDefinition xmlns:apd="urn:AppPolicySchema1.good.com">
            <pview>
                <pview key="look"><pe ref="colour"/><pe ref="tabs"/><pe ref="title"/></pview>
                <pview key="about"/>
                <pview><sendto client="None"/><pe ref="private"/></pview>
                <pe ref="sync"/><pe ref="version"/>
            </pview>
            <setting name="colour"><select><key>colour</key><options ref="colours"/></select></setting>
            <setting name="tabs"><multiselect><key>tabs</key><value ref="someTabs"/><options ref="allTabs"/></multiselect></setting>
            <setting name="title"><text><key>title</key><maxlength>5</maxlength><value>Café</value></text></setting>
            <setting name="sync"><checkbox><key>sync</key><value>false</value></checkbox></setting>
            <setting name="version"><hidden><key>version</key><value>2.0</value></hidden></setting>
            <setting name="private"><hidden><key>private</key><value>x</value></hidden></setting>
            <dl name="colours" dtype="number"><dv><value>3</value></dv><dv><value>4</value></dv></dl>
            <dl name="allTabs"><dv><value>a</value></dv><dv><value>b</value></dv></dl>
            <do name="someTabs"><value>b</value></do>
        </apd:AppPolicyDefinition>
        """
    private static let defaults: Value = [
        "look": ["colour": 3, "tabs": ["b"], "title": "Café"], "about": [:], "sync": false, "version": "2.0",
    ]

    func testDefaultsReadAlikeHoweverTheFileWasSaved() throws {
        let edited = [
            Self.definition, "\u{FEFF}" + Self.definition, "\n " + Self.definition.replacing("\n", with: "\r\n"),
        ].map { Data($0.utf8) }
        for saved in edited + [.utf16, .isoLatin1].compactMap({ Self.definition.data(using: $0) }) {
            XCTAssertEqual(try world.cli("app-policy", "inspect", world.write("policy.xml", saved)).json, Self.defaults)
        }
    }

    func testFaultsAreNamedWithTheirLine() throws {
        let faults = [
            ("ref=\"colours\"", "ref=\"color\"", "Line 9"), ("<value>false", "<value>maybe", "true or false"),
            ("</dl>", "</dd>", "line 15"),
            ("<value>b</value></do>", "<value>z</value></do>", "default"),
            ("<apd:App", "<!DOCTYPE x [<!ENTITY e \"e\">]><apd:App", "entity"),
        ]
        for (sound, broken, cause) in faults {
            try expectRefusal(
                "app-policy", "inspect",
                world.write("policy.xml", Self.definition.replacing(sound, with: broken, maxReplacements: 1).utf8),
                is: "invalidArgument", saying: cause)
        }
    }

    func testOverridesAreCheckedAndReachTheRunningApp() async throws {
        try world.startBroker()
        try world.addApp(consumer)
        try world.cli("app-policy", "define", consumer, world.write("policy.xml", Self.definition.utf8))
        let app = try await world.open(consumer)
        XCTAssertEqual(app.policy, Self.defaults)
        for (key, value, demand) in [
            ("colour", "5", "[3,4]"), ("tabs", "[\"c\"]", "some of"), ("title", "\"too long\"", "5 characters"),
            ("sync", "1", "true or false"), ("version", "\"3\"", "left as"), ("color", "3", "look.colour"),
        ] {
            try expectRefusal("app-policy", "set", consumer, key, value, is: "invalidArgument", saying: demand)
        }
        let events = app.events
        try world.cli("app-policy", "set", consumer, "look.colour", "4")
        _ = await events.first { $0.kind == .policyUpdate }
        XCTAssertEqual(app.policy["look"]?["colour"], 4)
        XCTAssertEqual(
            try world.cli("app-policy", "define", consumer, "policy.xml", "--json").output,
            app.policy.description + "\n")
    }

    func testEveryPublicSampleLoadsAndTheBypassOneMatchesItsGuide() throws {
        guard let folder = Checkout.shared("samples/policy-xml"),
            let guide = Checkout.shared("reference/bypass-unlock.txt")
        else { throw XCTSkip("../shared is not there.") }
        let names = try Files.list(folder)
        XCTAssertEqual(names.count, 6)
        for name in names {
            XCTAssertNotNil(try world.cli("app-policy", "inspect", "\(folder)/\(name)").json["version"], name)
        }

        try world.startBroker()
        try world.addApp(consumer)
        try world.cli(
            "app-policy", "define", consumer, "\(folder)/ios-BypassUnlock-com_good_example_sdk_bypassunlock.xml")
        try world.cli("app-policy", "set", consumer, "GD_SDK_Security_AllowBypassUnlock", "true")
        let printed = try XCTUnwrap(
            String(decoding: world.read(guide), as: UTF8.self).matches(of: /(?s)Application Policy JSON\s*```(.*?)```/)
                .last
        ).1
        XCTAssertEqual(
            try world.cli("app-policy", "show", consumer).json,
            try JSONReader.read(Array(printed.utf8), source: "The guide"))
    }
}
