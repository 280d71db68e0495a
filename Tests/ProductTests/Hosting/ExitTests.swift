import KineticsSystem
import TestSupport
import XCTest

/// How a program that uses the library ends.
final class ExitTests: ProductTestCase {
    func testReadThatIsInFlightWhileTheProcessExitsDoesNoHarm() throws {
        try world.startBroker()
        try world.addApp(consumer, "--exec", World.program("late-reader"))
        let ending = try world.start(["late-reader"]).finish()
        XCTAssertEqual(ending.status, .exited(0), ending.errors)
        XCTAssertEqual(ending.output, "kept")
    }

    func testEveryExampleThatIsNotRegisteredSaysSoAndExitsWithOne() throws {
        try world.startBroker()
        let examples = try Files.list(Checkout.root + "/examples").filter { Files.isExecutable(World.program($0)) }
        XCTAssertGreaterThanOrEqual(examples.count, 7)
        for example in examples {
            let ending = try world.start([example]).finish()
            XCTAssertEqual(ending.status, .exited(1), example)
            assertContains(ending.output + ending.errors, "appkinetics app register")
        }
    }

    func testExampleWhoseAppIsRemovedSaysSoAndExitsWithOne() async throws {
        try world.startBroker()
        // This editor never sends anything back, so that its client goes on waiting.
        try world.addApp("com.example.idle", "--provides", "com.good.gdservice.edit-file", "--", "true")
        for example in ["greetings-provider", "editor", "edit-client", "authenticator", "gd-greetings-server"] {
            let bundleID = "com.example." + example
            try world.addApp(bundleID, "--exec", World.program(example))
            let running = try world.start([example])
            try await eventually("\(example) has connected") { try await !world.pids(of: bundleID).isEmpty }
            try world.cli("app", "remove", bundleID)
            let ending = try running.finish()
            XCTAssertEqual(ending.status, .exited(1), example)
            assertContains(ending.output + ending.errors, bundleID)
        }
    }

    /// Swift ends a program that lets an error out of `main` with a trap.
    func testEveryDocumentedProgramCatchesItsErrors() throws {
        let paths = try ["docs", "Sources"].flatMap { try world.files(under: "\(Checkout.root)/\($0)") }
        var programs = 0
        for path in paths + [Checkout.root + "/README.md"] {
            let text = String(decoding: try world.read(path), as: UTF8.self)
            let pieces = text.split(separator: "```", omittingEmptySubsequences: false)
            for (index, piece) in pieces.enumerated() where index % 2 == 1 && piece.contains("Application.authorize(") {
                programs += 1
                XCTAssertTrue(piece.contains("} catch {"), "\(path) shows: \(piece)")
            }
        }
        XCTAssertGreaterThan(programs, 0)
    }
}
