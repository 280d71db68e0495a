import AppKinetics
import KineticsProtocol
import KineticsSystem
import XCTest

final class BrokerLifeTests: ProductTestCase {
    func testSIGTERMStopsCleanlyAndKeepsTheRegistry() throws {
        try world.startBroker()
        try world.addApp(consumer)
        XCTAssertEqual(try world.stopBroker(SIGTERM)?.status, .exited(0))
        XCTAssertFalse(Files.exists(world.home.appSocket) || Files.exists(world.home.adminSocket))
        try expectRefusal("status", is: "brokerUnavailable", saying: "No broker answers")
        try world.startBroker()
        XCTAssertEqual(try world.cli("app", "show", consumer, "--json").json["activated"], true)
    }

    // Fault 10.
    func testStartAfterSIGKILLReplacesTheLeftOverSocket() async throws {
        try world.startBroker()
        try world.stopBroker(SIGKILL)
        XCTAssertTrue(Files.exists(world.home.appSocket))
        try world.startBroker()
        expect(try await world.status().pid, world.broker?.pid)
    }

    // Fault 10.
    func testOfTwoStartsOneWinsAndTheOtherLeavesTheSocketAlone() async throws {
        let rivals = try (0..<2).map { _ in try world.start(["appkineticsd"]) }
        let winners = rivals.filter { (try? $0.readLine()) == "ready" }
        XCTAssertEqual(winners.count, 1)
        let loser = try XCTUnwrap(rivals.first { $0 !== winners.first }).finish()
        XCTAssertEqual(loser.status, .exited(1))
        assertContains(loser.errors, "already running")
        expect(try await world.status().pid, winners.first?.pid)
    }

    // Fault 10.
    func testDeletedSocketsAreBoundAgain() async throws {
        try world.startBroker()
        try world.addProvider()
        for victim in [world.home.appSocket, world.home.run + "/admin", world.home.run + "/app"] {
            try Files.remove(victim)
            try await eventually("the sockets are back") {
                Files.exists(world.home.appSocket) && Files.exists(world.home.adminSocket)
            }
            _ = try world.startTestApp(provider)
            expect(try await world.status().pid, world.broker?.pid)
        }
    }

    // Fault 11.
    func testAnyLegalPathWorks() async throws {
        let deep = Array(repeating: String(repeating: "é 'x%$", count: 20), count: 12).joined(separator: "/")
        try await replaceWorld(with: World(homeName: deep))
        try world.startBroker(development: false)
        try world.addProvider()
        try world.addApp(consumer)
        XCTAssertEqual(try world.cli("call", "--as", consumer, testService, "echo", "1").output, "1\n")
    }

    func testSocketsAndDataAreClosedToOtherUsers() throws {
        try world.startBroker()
        try world.addApp(consumer)
        for path in try [world.home.run, world.home.data, world.home.appSocket, world.home.adminSocket]
            + world.files(under: world.home.data)
        {
            XCTAssertEqual(try Files.status(path).map { $0.raw.st_mode & 0o077 }, 0, path)
        }
    }

    func testDamagedOrNewerRegistryIsReportedAndLeftAlone() throws {
        try world.startBroker()
        try world.stopBroker()
        let sound = try world.read("home/data/registry.db")
        var newer = sound
        newer[63] = 99  // SQLite's user_version.
        for (contents, complaint) in [
            (newer, "newer than this program"),
            (Array("not a database, but long enough to be read as one".utf8), "left as it is"), ([], "damaged"),
        ] {
            try world.write("home/data/registry.db", contents)
            let ending = try world.start(["appkineticsd", "--dev"]).finish()
            XCTAssertEqual(ending.status, .exited(1))
            assertContains(ending.errors, complaint)
            XCTAssertEqual(try world.read("home/data/registry.db"), contents)
        }
    }

    func testGarbageEndsOneConnectionOnly() async throws {
        try world.startBroker()
        try world.addProvider()
        let app = try await world.addConsumer()
        let newerHello = Frame.make(.hello, payload: try [UInt8](cbor: Hello(role: .anonymous, version: 99)))
        for (bytes, complaint) in [
            (Array("GET / HTTP/1.1\r\n\r\n".utf8), "wire protocol"),
            (Frame.make(.channel, payload: [1, 2]), "wire protocol"), (newerHello, "protocol version 99"),
        ] {
            let socket = try UnixSocket.connect(to: world.home.appSocket)
            try socket.write(bytes)
            XCTAssertNotNil(try LineReader(socket).read(upTo: complaint))
            expect(try await app.ask("echo", 1).params, 1)
        }
    }
}
