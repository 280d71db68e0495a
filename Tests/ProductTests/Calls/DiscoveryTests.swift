import AppKinetics
import KineticsSystem
import XCTest

final class DiscoveryTests: ProductTestCase {
    override func setUp() async throws {
        try await super.setUp()
        try world.startBroker()
    }

    // Fault 12.
    func testSeveralAppsProvideOneServiceAndTheUsersDefaultWins() async throws {
        for name in ["a", "b"] {
            try world.addApp("com.example.\(name)", "--provides", testService, "--", "echo", "\"\(name)\"")
        }
        let app = try await world.addConsumer()
        try await app.ask("any", of: "com.example.a")
        try expectRefusal(
            "call", "--as", consumer, testService, "any", is: "invalidArgument", saying: "com.example.a, com.example.b")
        try expectRefusal("service", "default", testService, consumer, is: "serviceNotFound", saying: consumer)
        try world.cli("service", "default", testService, "com.example.b")
        try world.restartBroker()
        XCTAssertEqual(try world.cli("call", "--as", consumer, testService, "any").json, "b")
        expect(
            try await app.providers(of: testService).map { "\($0.address) \($0.isDefault)" },
            ["com.example.b true", "com.example.a false"])
    }

    // Fault 20.
    func testOnlyInstalledActivatedAppsOfTheSameUserAreOffered() async throws {
        let program = try world.script("program", "cat")
        try world.addApp(provider, "--provides", testService + "@2.0", "--", program)
        try world.addApp("com.example.foreign", "--provides", testService, "--", "cat", user: "other@example.com")
        try world.addApp("com.example.new", "--provides", testService, "--", "cat")
        try world.cli("app", "wipe", "com.example.new", "--yes")
        let app = try await world.addConsumer()
        expect(try await app.providers(of: testService).map(\.address), [provider])
        expect(try await app.providers(of: testService, version: "2").count, 1)
        expect(try await app.providers(of: testService, version: "1").count, 0)
        await expectError(.enterpriseUserNotMatch, delivered: .no) {
            try await app.ask("any", of: "com.example.foreign")
        }
        await expectError(.applicationNotFound, saying: "not activated") {
            try await app.ask("any", of: "com.example.new")
        }
        try Files.remove(program)
        expect(try await app.providers(of: testService), [])
        XCTAssertEqual(
            try world.cli("providers", testService, "--json").json.array?.map { $0["address"] }, ["com.example.foreign"]
        )
    }

    func testAppsHearWhenProvidersChange() throws {
        let listener = try world.addProvider()
        try listener.awaitLine("event authorized")
        try world.addApp("com.example.a", "--provides", testService, "--", "cat")
        try listener.awaitLine("event servicesUpdate")
        try world.cli("app", "remove", "com.example.a")
        try listener.awaitLine("event servicesUpdate")
    }

    func testServerProvidersComeWithTheirClustersBestFirst() async throws {
        let cluster =
            #"[{"server": "b.example.com", "port": 443, "priority": 2}, {"server": "a.example.com", "port": 8443}]"#
        try world.cli(
            "policy", "set", "serverProviders",
            #"[{"entitlementID": "com.example.mail", "services": ["com.example.mail@2"], "servers": \#(cluster)}]"#)
        let app = try await world.addConsumer()
        expect(
            try await app.serverProviders(of: "com.example.mail").flatMap(\.servers).map {
                "\($0.server):\($0.port) \($0.priority)"
            }, ["a.example.com:8443 1", "b.example.com:443 2"])
        expect(try await app.serverProviders(of: testService), [])
        expect(try await app.providers(of: "com.example.mail"), [])
    }

    func testSchemesMatchInAnyCaseAndHaveOneOwner() throws {
        try world.addApp(
            provider, "--scheme", "Notes", "--scheme", "com.good.gd.discovery", "--provides", testService + "@3", "--",
            "cat")
        try world.addApp(consumer, "--scheme", "com.good.gd.discovery")
        XCTAssertEqual(try world.cli("call", "--as", consumer, "--to", "NOTES", testService, "any", "1").json, 1)
        for taken in ["notes", provider.uppercased()] {
            try expectRefusal(
                "app", "register", "--bundle-id", consumer, "--scheme", taken, is: "notAllowed",
                saying: "belongs to \(provider)")
        }
        try expectRefusal("app", "register", "--bundle-id", "notes", is: "notAllowed", saying: "belongs to \(provider)")
        try expectRefusal(
            "open", "--as", consumer, "com.good.gd.discovery://", is: "applicationNotFound", saying: "All apps share")
        try expectRefusal("open", "--as", consumer, "unowned://x", is: "applicationNotFound", saying: "No app owns")
    }

    func testURLLaunchesItsOwnerWithTheActivationToken() throws {
        try world.shell("mkfifo seen")
        try world.addApp(
            provider, "--scheme", "notes", "--", "sh", "-c",
            "echo $(cat) $XDG_ACTIVATION_TOKEN $APPKINETICS_SENDER >seen")
        try world.addApp(consumer)
        try world.cli("open", "--as", consumer, "Notes://plan?$(x)", variables: ["XDG_ACTIVATION_TOKEN": "token-1"])
        XCTAssertEqual(try world.shell("cat seen").output, #"{"url":"Notes://plan?$(x)"} token-1 \#(consumer)\#n"#)
    }

    func testForegroundWishesArriveAsEvents() async throws {
        try world.addApp(provider, "--scheme", "notes")
        let served = try await world.open(provider)
        let app = try await world.addConsumer()
        try await app.open("notes:early", activationToken: "t0")
        try await served.provide(testService) {
            Reply(foreground: $0.foreground == .sender ? .receiver(activationToken: "t3") : .noPreference)
        }
        func next(_ count: Int, of listener: Application) async -> [String] {
            await listener.events.filter { $0.sender != nil }.prefix(count).reduce([]) {
                $0 + [
                    [$1.kind.description, $1.sender, $1.activationToken, $1.url].compactMap { $0 }.joined(
                        separator: " ")
                ]
            }
        }
        for foreground in [Foreground.noPreference, .receiver(activationToken: "t1"), .sender] {
            try await app.call(provider, service: testService, method: "any", foreground: foreground)
        }
        try await app.bringToFront(provider, activationToken: "t2")
        expect(
            await next(4, of: served),
            [
                "openURL \(consumer) t0 notes:early", "foregroundRequested \(consumer) t1",
                "backgroundRequested \(consumer)", "foregroundRequested \(consumer) t2",
            ])
        // The front request reaches an app that provides nothing.
        try await served.requestFront(from: consumer)
        expect(await next(2, of: app), ["foregroundRequested \(provider) t3", "frontRequest \(provider)"])
    }

    func testManifestRegistersAnAppAndANewVersionKeepsItsData() throws {
        func manifest(version: String) throws -> String {
            try world.write(
                "settings.json",
                #"{"GDApplicationID": "com.example.entitled", "GDApplicationVersion": "\#(version)"}"#.utf8)
        }
        try world.cli(
            "app", "register", manifest(version: "1.0.0.0"), "--bundle-id", provider, "--provides", testService, "--",
            "cat")
        try world.cli("files", "--as", provider, "put", "-", "note", input: "kept")
        try world.cli("app", "register", manifest(version: "2.0"), "--bundle-id", provider)
        let offered = try world.cli("providers", testService, "--json").json[0]
        XCTAssertEqual([offered?["entitlementID"], offered?["entitlementVersion"]], ["com.example.entitled", "2.0"])
        XCTAssertEqual(try world.cli("files", "--as", provider, "get", "note").output, "kept")
    }
}
