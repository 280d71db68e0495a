import KineticsProtocol
import KineticsSystem
import XCTest

final class RegistryLossTests: PasswordTestCase {
    private let registry: String = "home/data/registry.db"

    func testActivatingAgainAdoptsTheContainersWithTheSamePassword() async throws {
        try world.addApp(provider)
        try world.cli("files", "--as", provider, "put", "-", "note", input: "kept too")
        try await world.killProcesses(of: Product.agentID)
        // A kill leaves the WAL, which must not be mistaken for the new registry's.
        try world.stopBroker(SIGKILL)
        try Files.remove("\(world.folder)/\(registry)")
        let keyring = try world.read("home/data/keyring")
        try world.startBroker(development: false)

        try expectNoteShut(is: "applicationNotFound", saying: "keeps its data")
        try expectNoteShut(is: "applicationNotFound", saying: "appkinetics app register --bundle-id \(consumer)")
        try world.cli("app", "register", "--bundle-id", consumer)
        try expectNoteShut(is: "notActivated", saying: "appkinetics activate --as \(consumer) --user")
        try expectRefusal(
            "activate", "--as", consumer, "--user", World.user, input: world.accessKey(for: consumer),
            variables: answering("another password"), is: "wrongPassword", saying: "password is wrong")
        try world.activate(consumer)
        try assertNoteOpens()

        try world.cli("app", "register", "--bundle-id", provider)
        try world.cli("activate", "--as", provider, "--easy")
        XCTAssertEqual(try world.cli("files", "--as", provider, "get", "note").output, "kept too")
        XCTAssertEqual(try world.read("home/data/keyring"), keyring)
    }

    func testDamageToAnyPageIsReportedAndLeftAlone() throws {
        try world.stopBroker()
        let sound = try world.read(registry)
        XCTAssertGreaterThan(sound.count, 4 * 4096)
        for start in stride(from: 4096, to: sound.count, by: 4096) {
            var damaged = sound
            damaged.replaceSubrange(start..<start + 4096, with: repeatElement(0x55, count: 4096))
            try expectRefusedStart(on: damaged)
            try expectRefusedStart(on: Array(sound[..<start]))
        }
    }

    func testDamageInsideARowIsReportedAndLeftAlone() throws {
        try world.stopBroker()
        let sound = try world.read(registry)
        // The first leaves a row that its index lacks. The rest are inside blobs, where SQLite cannot see them.
        for (text, offset) in [("development", 0), ("brokerKey", 9), ("entitlements", 12), ("bundleID", 0)] {
            var damaged = sound
            let places = sound.ranges(of: Array(text.utf8))
            for place in text == "development" ? [places[0]] : places { damaged[place.lowerBound + offset] = 0x7F }
            try expectRefusedStart(on: damaged)
        }
    }

    func testDamagedRegistryKeepsTheWALOfAKilledBroker() throws {
        try world.restartBroker(SIGTERM)
        try world.cli("app", "register", "--bundle-id", provider)
        try world.stopBroker(SIGKILL)
        let sound = try world.read(registry)
        let log = try world.read(registry + "-wal")
        // The first page and those of the access keys are not in the WAL, so it cannot mend them.
        for damaged in [Array(sound[..<(5 * 4096)]) + repeatElement(0x55, count: sound.count - 5 * 4096), []] {
            try expectRefusedStart(on: damaged)
            XCTAssertTrue(try world.read(registry + "-wal") == log, "The WAL has changed.")
        }
    }

    private func expectRefusedStart(on contents: [UInt8], line: UInt = #line) throws {
        try world.write(registry, contents)
        let broker = try world.start(["appkineticsd"])
        XCTAssertThrowsError(try broker.readLine(), "The broker started.", line: line)
        let ending = try broker.finish(after: SIGTERM)
        XCTAssertEqual(ending.status, .exited(1), line: line)
        assertContains(ending.errors, "register and activate the apps again", line: line)
        XCTAssertTrue(try world.read(registry) == contents, "The registry has changed.", line: line)
    }
}
