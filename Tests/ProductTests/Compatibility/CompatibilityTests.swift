import AppKinetics
import KineticsProtocol
import KineticsSystem
import TestSupport
import XCTest

/// Opens what each release wrote. `FixtureMaker` describes the folders.
final class CompatibilityTests: ProductTestCase {
    private let fixtures: String = Checkout.root + "/Tests/Fixtures"
    private let readInBackground: [String] = ["files", "--as", consumer, "--background", "get", "folder/nöte"]

    func testEveryReleasesFilesOpen() async throws {
        let releases = try Files.list(fixtures).filter { !$0.hasPrefix(".") }
        XCTAssertTrue(releases.contains(Product.version), "This release has no fixtures. Run: scripts/add-fixtures")
        for release in releases { try await check("\(fixtures)/\(release)") }
    }

    /// `scripts/add-fixtures` sets the variable, to keep the files.
    func testFreshFixturesOpenAndNameNoMachine() async throws {
        let scratch = try Files.makeTemporaryFolder(prefix: "ak-test-")
        addTeardownBlock { try Files.remove(scratch) }
        let maker = FixtureMaker(output: Environment["APPKINETICS_FIXTURE_OUTPUT"] ?? scratch)
        try await maker.addRealHome(from: world)
        try await replaceWorld(with: World())
        try maker.addDevelopmentHome(from: world)
        try await replaceWorld(with: World())
        try maker.addExtras(from: world)
        for path in try world.files(under: maker.output) {
            for local in ["ak-test-", World.program(""), Checkout.root + "/"] {
                XCTAssertNil(Data(try world.read(path)).range(of: Data(local.utf8)), "\(local) is in \(path)")
            }
        }
        try await check(maker.output)
    }

    func testNewerKeyringIdentityAndKeyAreRefusedUntouched() async throws {
        for name in ["keyring", "keyring.copy", "containers/\(consumer)/identity", "containers/\(consumer)/key"] {
            try await install("\(fixtures)/\(Product.version)/no-password")
            let newer = try raiseVersion(at: 4, of: "\(world.home.data)/\(name)")
            try world.startBroker()
            try expectRefusal("files", "--as", consumer, "ls", is: "unsupportedVersion", saying: "newer")
            try world.stopBroker()
            XCTAssertEqual(try world.read("home/data/" + name), newer, name)
        }
    }

    func testNewerSecureFilesAreRefusedUntouched() async throws {
        try await checkNewerFiles(of: "0.1.0", layouts: [1, 2, 3])
        try await checkNewerFiles(of: Product.version, layouts: [1, 3, 4, 12])
    }

    func testFileHandlesAndWALsOfTheFirstReleaseGetTheLayoutsThatAreSafeInAPowerCut() async throws {
        try await install("\(fixtures)/0.1.0/password")
        try world.startBroker(development: false)
        try world.cli("unlock")
        let files = try await world.open(consumer).files
        // A reader stands for a process of that release, whose writes a conversion would lose.
        let reader = try await files.open("paged")
        let beside = try await files.open("paged", for: .appending)
        try await beside.write(Data("1".utf8))
        try await beside.sync()
        expect(try await reader.size(), 5001)
        for handle in [reader, beside] { handle.close() }

        try await files.open("paged", for: .appending).write(Data("2".utf8))
        expect(try await files.read("paged"), Data((String(repeating: "abcdefghij", count: 500) + "12").utf8))
        let journaled = try await files.database(at: "delete.db")
        let logged = try await files.database(at: "wal.db")
        for database in [journaled, logged] { expect(try await database.query("SELECT count(*) FROM notes")[0][0], 2) }
        XCTAssertEqual(try Set(storedFiles().map { try world.read($0)[4] }), [1, 3, 4, 12])
        for database in [journaled, logged] { await database.close() }
    }

    private func storedFiles() throws -> [String] {
        try world.files(under: world.home.container(of: consumer) + "/files").filter {
            !Path.name(of: $0).hasPrefix(".")
        }
    }

    private func checkNewerFiles(of release: String, layouts: Set<UInt8>) async throws {
        try await install("\(fixtures)/\(release)/password")
        let stored = try storedFiles()
        let newer = try stored.map { try raiseVersion(at: 3, of: $0) }
        XCTAssertEqual(Set(newer.map { $0[4] }), layouts, "Every layout is there.")
        try world.startBroker(development: false)
        try world.cli("unlock")
        let files = try await world.open(consumer).files
        for path in ["two-chunks", "paged", "delete.db", "wal.db"] {
            await expectError(.unsupportedVersion) { try await files.read(path) }
            await expectError(.unsupportedVersion) { try await files.open(path, for: .appending) }
            await expectError(.unsupportedVersion) { try await files.database(at: path).query("SELECT * FROM notes") }
        }
        XCTAssertTrue(try stored.map(world.read) == newer)
    }

    /// Both last only until the machine restarts, so they count as missing.
    func testNewerLockStateOrBackgroundSlotOpensNothing() async throws {
        let release = "\(fixtures)/\(Product.version)"
        for isLockState in [true, false] {
            try await install(release + "/password", volatile: release + "/volatile")
            let path =
                isLockState
                ? try world.home.volatileFolder() + "/lock" : world.home.container(of: consumer) + "/background"
            try raiseVersion(at: 4, of: path)
            try world.startBroker(development: false)
            expect(try world.cli("status", "--json").json["wrongPasswords"], 1)
            expect(try world.attempt(["--json"] + readInBackground).json["error"]?["name"], "locked")
        }
    }

    // MARK: One release

    private func check(_ release: String) async throws {
        try await install(release + "/password", volatile: release + "/volatile")
        try world.startBroker(development: false)
        try checkRegistry()
        try checkLockState()
        try world.cli("unlock")
        try await checkFiles(of: world.open(consumer))
        try checkCallsAndCodes(of: release)

        try await install(release + "/no-password")
        try checkDevelopmentHome()

        try await replaceWorld(with: World())
        try world.cli("restore", release + "/backup")
        try checkDevelopmentHome()

        guard Path.name(of: release) != "0.1.0" else { return }
        try await install(release + "/extras")
        try checkExtras()
    }

    private func checkExtras() throws {
        try world.startBroker(development: false)
        let expected: [String: Value] = [
            "name": "Worker", "version": "1.2", "icon": "folder", "worker": true, "handler": ["/bin/cat"],
            "topics": ["com.example.news"], "uses": ["com.example.other"], "sandbox": ["allow": ["network"]],
            "idleExit": 7, "permissions": ["BackgroundAuthorizePermission"], "activated": true, "blocked": true,
        ]
        XCTAssertEqual(try world.summary(of: provider).dictionary?.filter { expected[$0.key] != nil }, expected)
        let consents = try XCTUnwrap(world.cli("consent", "list", "--json").json.array)
        XCTAssertEqual(consents.map { [$0["caller"], $0["provider"]] }, [[.string(consumer), .string(provider)]])
        let credentials = try XCTUnwrap(world.cli("credential", "list", "--json").json.array)
        XCTAssertEqual(credentials.compactMap { $0["keyType"]?.string }.sorted(), ["EC", "RSA"])
        try world.shell("echo text >document; appkinetics credential sign --as \(consumer) document >signature")
        assertContains(try world.cli("credential", "verify", "document", "signature").output, "Signed by")
    }

    private func checkRegistry() throws {
        let apps = try XCTUnwrap(world.cli("app", "list", "--json").json.array)
        let expected: [String: [String: Value]] = [
            consumer: ["user": "user@example.com", "executable": "/bin/true", "confined": true],
            provider: [
                "activated": true, "handler": ["/bin/cat"], "folder": "/",
                "services": [["id": "com.example.test", "version": "2.1"]],
            ],
            "com.example.pending": ["activated": false, "entitled": true], "com.example.blocked": ["blocked": true],
        ]
        XCTAssertEqual(Set(apps.compactMap { $0["bundleID"]?.string }), Set(expected.keys))
        for app in apps {
            let fields = expected[app["bundleID"]?.string ?? ""] ?? [:]
            XCTAssertEqual(app.dictionary?.filter { fields[$0.key] != nil }, fields)
        }
        expect(try world.cli("app", "show", consumer, "--json").json["urlSchemes"], ["fixture"])
        expect(try world.cli("policy", "show", "--json").json["idleTimeout"], 7200)
        expect(try world.cli("service", "show", testService).json["title"], "Test")
        expect(try world.cli("providers", testService, "--json").json[0]?["isDefault"], true)
        assertContains(try world.cli("entitlement", "list", "--json").output, #""com.example.extra","version":"3.0"#)
        let log = try XCTUnwrap(world.cli("log", "--app", "com.example.blocked", "--json").json.array)
        XCTAssertEqual(
            log.filter { $0["event"] != "channelOpened" }.map { [$0["event"], $0["detail"]] },
            [
                ["registered", ""], ["accessKeyIssued", "For user@example.com."],
                ["activated", "For user@example.com."], ["blocked", ""],
            ])
    }

    private func checkLockState() throws {
        let status = try world.cli("status", "--json").json
        XCTAssertEqual([status["locked"], status["wrongPasswords"]], [true, 1])
        XCTAssertEqual(status["keyring"], ["hasPassword": true, "hasRecoveryCode": true])
        // Only the lock state knows that the password has been typed within the policy's period.
        XCTAssertEqual(try World.succeeded(world.attempt(readInBackground), readInBackground).output, "héllo")
        XCTAssertEqual(world.prompts, [])
    }

    private func checkFiles(of app: Application) async throws {
        XCTAssertEqual(app.policy["title"], "Kept")
        let longName = String(repeating: "n", count: 200)
        expect(
            try await app.files.list().map(\.name),
            ["delete.db", "delete.db-journal", "empty", "folder", "paged", "two-chunks", "wal.db", "wal.db-wal"])
        expect(try await app.files.list("folder").map(\.name), [longName, "nöte"])
        let contents = [
            "empty": "", "folder/nöte": "héllo", "folder/" + longName: "long name",
            "two-chunks": String(repeating: "0123456789", count: 6600),
            "paged": String(repeating: "abcdefghij", count: 500),
        ]
        for (path, text) in contents { expect(try await app.files.read(path), Data(text.utf8)) }
        for (path, mode) in [("delete.db", "DELETE"), ("wal.db", "WAL")] {
            let database = try await app.files.database(at: path)
            expect(
                try await database.query("SELECT * FROM notes").map(\.values),
                [[1, .string(mode), .bytes(Data([0, 255]))], [2.5, .null, ""]])
            expect(try await database.query("PRAGMA journal_mode")[0][0], .string(mode.lowercased()))
            expect(try await database.query("PRAGMA integrity_check")[0][0], "ok")
            await database.close()
        }
    }

    private func checkCallsAndCodes(of release: String) throws {
        expect(try world.cli("call", "--as", consumer, testService, "a", "[7]").json, [7])
        try expectRefusal("call", "--as", consumer, testService, "erase", is: "methodDisabled", saying: "erase")
        try world.cli(
            "activate", "--as", "com.example.pending", "--user", World.user,
            input: String(native: world.read(release + "/access-key")))
        try world.cli("lock")
        let renewed: [String: String?] = ["APPKINETICS_ASKPASS": try world.askpass(answering: ["a new password"])]
        try world.cli("recover", input: String(native: world.read(release + "/recovery-code")), variables: renewed)
        expect(try world.cli("files", "--as", consumer, "get", "folder/nöte", variables: renewed).output, "héllo")
    }

    private func checkDevelopmentHome() throws {
        try world.startBroker()
        expect(try world.cli("files", "--as", consumer, "get", "folder/note").output, "no password")
        XCTAssertEqual(world.prompts, [])
    }

    // MARK: Setting up

    /// Starts a new world with a copy, which gets the modes that git does not keep.
    private func install(_ data: String, volatile: String? = nil) async throws {
        try await replaceWorld(with: World())
        world.environment["APPKINETICS_POWER_PROFILE"] = world.folder + "/power"
        try world.copy(data, to: world.home.data)
        if let volatile { try world.copy(volatile, to: world.home.volatileFolder()) }
    }

    @discardableResult
    private func raiseVersion(at offset: Int, of path: String) throws -> [UInt8] {
        var bytes = try world.read(path)
        bytes[offset] += 1
        try Files.replace(path, with: bytes)
        return bytes
    }
}
