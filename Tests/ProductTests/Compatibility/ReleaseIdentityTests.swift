import AppKinetics
import KineticsSystem
import XCTest

/// Launches and `app run`, where the broker or the program knows nothing of tickets.
final class ReleaseIdentityTests: ReleaseTestCase {
    func testOldLibraryCanBeDisallowed() async throws {
        _ = try await makeHome(broker: .new)
        try addApp(consumer, by: .new)
        try cli(.new, "policy", "set", "compliance", #"[{"disallowedLibraries": ["0.1.0"]}]"#)
        try cli(.new, "files", "--as", consumer, "ls")
        let refused = try world.start([Release.old.program("appkinetics"), "files", "--as", consumer, "ls"]).finish()
        assertContains(refused.errors, "version 0.1.0 of the library")
    }

    func testEachBrokerLaunchesAndRunsTheOtherReleasesProgram() async throws {
        for broker in Release.allCases {
            _ = try await makeHome(broker: broker)
            let driver = try await world.addConsumer()
            let app = broker.other.app
            try addTestApp(broker.other)
            expect(try await driver.ask("echo", 1, of: app).params, 1)
            try await world.killProcesses(of: app)
            let running = try world.start(["appkinetics", "app", "run", app]).awaitLine("ready")
            expect(try await driver.ask("describe", of: app).params["pid"], .integer(Int64(running.pid)))
        }
    }

    func testOldBrokerIsGivenNoArgumentsAndReadsThoseThatAreStored() async throws {
        let old = try await makeHome(broker: .old)
        try expectRefusal(
            "app", "register", "--bundle-id", provider, "--exec", "sh", "--", "-c", "true", is: "unsupportedVersion",
            saying: "Nothing was registered")
        XCTAssertEqual(try cli(.new, "app", "list", "--json").json, [])
        try old.finish(after: SIGTERM)

        let new = try await startBroker(.new)
        try cli(.new, "app", "register", "--bundle-id", provider, "--exec", "/bin/sh", "--", "-c", "true")
        XCTAssertEqual(try cli(.old, "app", "show", provider, "--json").json["executable"], "/bin/sh")
        try new.finish(after: SIGTERM)
        try await startBroker(.old)
        XCTAssertEqual(try cli(.old, "app", "show", provider, "--json").json["executable"], "/bin/sh")
    }
}
