import AppKinetics
import KineticsProtocol
import KineticsSystem
import XCTest

final class LockTests: PasswordTestCase {
    func testIdleLockLeavesRunningAppsWorkingAndStopsNewOnesAndTheForeground() async throws {
        let running = try world.addProvider()
        var options = AuthorizationOptions()
        let answer = Guarded<String?>(nil)
        options.prompter = { _ in answer.value }
        let app = try await world.open(consumer, options: options)
        try world.cli("policy", "set", "idleTimeout", "1")
        // Calls go on all the while, and are no sign of the user.
        try await eventually("the timer has run out") {
            try await app.ask("echo")
            return app.restriction?.code == .locked
        }
        try running.awaitLine("event notAuthorized locked")
        try world.cli("policy", "set", "idleTimeout", "0")
        try world.restartBroker()
        expect(try await app.ask("echo", 1).params, 1)
        expect(try await app.files.read("note"), Data("kept".utf8))
        expect(try await world.status().apps.filter(\.holdsGroupKey).count, 0)
        app.noteUserActivity()
        try expectNoteShut(variables: ["APPKINETICS_ASKPASS": "false"], is: "promptCancelled", saying: "cancelled")
        await expectError(.promptCancelled) { try await app.bringToFront(provider) }

        answer.withLock { $0 = World.password }
        try await app.bringToFront(provider)
        try running.awaitLine("event authorized").awaitLine("event foregroundRequested")
    }

    func testBrokerItselfRefusesTheForegroundWhileLocked() async throws {
        try world.addProvider()
        let tap = try Tap(world: world)
        defer { tap.close() }
        let unaware = try await world.open(consumer, home: tap.home)
        tap.withholdsNotices.withLock { $0 = ["state"] }
        try world.cli("lock")
        await expectError(.locked, delivered: .no) {
            try await unaware.call(provider, service: testService, method: "echo", foreground: .receiver)
        }
    }

    func testOnlySignsOfTheUserPutOffTheIdleLock() async throws {
        try world.addProvider()
        let app = try await world.open(consumer)
        let terminal = try PseudoTerminal()
        func changesTheLockState(_ act: () async throws -> Void) async throws -> Bool {
            let path = try world.home.volatileFolder() + "/lock"
            let before = try world.read(path)
            try await act()
            // An answer on the same connection shows that the broker has seen what came before.
            try await app.checkMayShow(screen: "any")
            return try world.read(path) != before
        }
        expect(try await changesTheLockState { try await app.ask("echo") }, false)
        expect(try await changesTheLockState { try assertNoteOpens() }, false)
        expect(try await changesTheLockState { app.noteUserActivity() }, true)
        expect(try await changesTheLockState { try await app.bringToFront(provider) }, true)
        expect(
            try await changesTheLockState {
                try terminal.start(["appkinetics", "files", "--as", consumer, "ls"], in: world).finish()
            }, true)
    }

    func testBlocksAreKeptAndEachSideLiftsOnlyItsOwn() async throws {
        let app = try await world.open(consumer)
        try await app.block(id: "scan", message: "A scan is due.")
        try world.cli("app", "block", consumer, "--message", "See the help desk.")
        try world.restartBroker()
        try expectNoteShut(is: "blocked", saying: "See the help desk.")
        expect(try await app.files.read("note"), Data("kept".utf8))
        try world.addProvider()
        expect(try await app.ask("echo", 1).params, 1)
        try expectRefusal(
            "call", "--as", provider, "--to", consumer, "org.appkinetics.foreground", "raise", is: "blocked",
            saying: "front")
        try world.cli("app", "unblock", consumer)
        try expectNoteShut(is: "blocked", saying: "A scan is due.")
        try await app.unblock(id: "scan")
        XCTAssertNil(app.restriction)
        try assertNoteOpens()
    }

    func testRemoteLockShutsAnAppUntilItsUnlockKeyIsUsed() async throws {
        let app = try await world.open(consumer)
        let running = try world.addProvider()
        try world.cli("app", "lock", provider)
        assertContains(try running.finish().output, "event notAuthorized lockedOut")
        await expectError(.notAllowed, delivered: .no, saying: "locked remotely") { try await app.ask("echo") }
        try await app.lockRemotely()
        await expectError(.notAuthorized) { try await app.files.read("note") }
        try world.restartBroker()
        try expectNoteShut(is: "lockedOut", saying: "unlock-key")

        try expectRefusal(
            "recover", "--as", consumer, input: world.cli("app", "unlock-key", provider).output, is: "invalidAccessKey",
            saying: "is wrong")
        try expectRefusal(
            "recover", "--as", consumer, input: world.accessKey(for: consumer), is: "invalidAccessKey",
            saying: "is wrong")
        let key = try world.cli("app", "unlock-key", consumer).output
        try world.cli("recover", "--as", consumer, input: key)
        try assertNoteOpens()
        try expectRefusal("recover", "--as", consumer, input: key, is: "invalidAccessKey", saying: "already been used")
    }

    func testWipeAsksFirstAndDestroysTheKey() async throws {
        let app = try await world.open(consumer)
        let key = try Files.open(world.home.container(of: consumer) + "/key", O_RDONLY)
        try expectRefusal("app", "wipe", consumer, is: "invalidArgument", saying: "--yes", status: 2)
        try assertNoteOpens()
        try world.cli("app", "wipe", consumer, "--yes")
        XCTAssertEqual(Set(try key.readToEnd(limit: 4096)), [0])
        await expectError(.wiped) { try await app.waitUntilClosed() }
        await expectError(.notAuthorized, saying: "wiped") { try await app.files.list() }
        try expectNoteShut(is: "notActivated", saying: "not activated")
        try world.activate(consumer)
        try expectNoteShut(is: "fileNotFound", saying: "note")
    }

    func testAppCannotResistItsWipe() throws {
        try world.shell("cd home/data/containers/\(consumer); rm key; mkfifo key; chmod 500 files .")
        try world.cli("app", "wipe", consumer, "--yes")
        XCTAssertEqual(try Files.list(world.home.containers), [])
    }

    func testWithdrawnEntitlementActsAtOnceAndOnStoppedAppsToo() async throws {
        let app = try await world.open(consumer)
        let running = try world.addProvider()
        try world.cli("entitlement", "grant", "com.example.feature@2.0")
        try running.awaitLine("event entitlementsUpdate")
        expect(try await app.entitlementVersions(of: "com.example.feature"), ["2.0"])
        try world.cli("entitlement", "withdraw", provider + "@1")
        assertContains(try running.finish().output, "event notAuthorized notEntitled")
        expect(try await app.providers(of: testService), [])
        assertContains(try world.start(["test-app"]).finish().output, "error notEntitled")
        try world.cli("entitlement", "grant", provider)
        try await app.ask("echo")

        try world.cli("entitlement", "withdraw", consumer, "--yes")
        await expectError(.denied) { try await app.waitUntilClosed() }
        XCTAssertEqual(try Files.list(world.home.containers), [provider])
    }
}
