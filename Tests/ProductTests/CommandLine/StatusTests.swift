import AppKinetics
import XCTest

/// What tells a person why nothing is moving.
final class StatusTests: CallingTestCase {
    func testTimeoutNamesAStoppedProvider() async throws {
        try await app.ask("echo")
        try process.freeze()
        await expectError(.timedOut, saying: "kill -CONT \(try process.pid)") {
            try await app.ask("echo", timeout: .milliseconds(1))
        }
    }

    func testManyProcessesOfOneAppAreCountedAndNotAllListed() async throws {
        for _ in 0..<5 { _ = try world.startTestApp(provider) }
        assertContains(try world.cli("status").output, " and 2 more ")
        expect(try await world.pids(of: provider).count, 6)
    }

    func testLockedHomeShowsItsWrongPasswords() async throws {
        try world.cli("policy", "set", "requirePassword", "true")
        try world.cli("unlock")
        try world.cli("lock")
        let wrong = try world.askpass(answering: ["wrong"])
        _ = try world.attempt(["unlock"], variables: ["APPKINETICS_ASKPASS": wrong])
        let count = try await world.status().wrongPasswords
        XCTAssertGreaterThan(count, 0)
        assertContains(try world.cli("status").output, "wrong passwords so far: \(count)")
    }
}
