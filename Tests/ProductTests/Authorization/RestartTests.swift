import AppKinetics
import KineticsProtocol
import KineticsSystem
import XCTest

/// What a broker's successor must carry on, and what it must not bring back.
final class RestartTests: PasswordTestCase {
    override var hasFullCostKeyring: Bool { true }

    func testOnePromptCompletesACallThatWaitedThroughAKill() async throws {
        try world.addApp(provider, "--provides", testService, "--", "sh", "-c", "echo >>runs; cat")
        for (round, answersWhileAway) in [false, true].enumerated() {
            try await world.killProcesses(of: provider)
            let shown = Promise<Void>()
            let answer = Promise<String>()
            let prompts = Guarded(0)
            var options = AuthorizationOptions()
            options.prompter = { _ in
                prompts.withLock { $0 += 1 }
                shown.succeed(())
                return try await answer.value
            }
            let app = try await world.open(consumer, options: options)
            try world.cli("lock")
            async let reply = app.ask("any", 7)
            try await EventLoop.shared().withTimeout(patience) { try await shown.value }
            try world.stopBroker(SIGKILL)
            if answersWhileAway { answer.succeed(World.password) }
            try world.startBroker(development: false)
            try await eventually("the caller is back") { try await !world.pids(of: consumer).isEmpty }
            answer.succeed(World.password)
            expect(try await reply.params, 7)
            XCTAssertEqual(prompts.value, 1)
            XCTAssertEqual(try world.read("runs").count, round + 1)
            await app.close()
        }
        XCTAssertEqual(world.prompts, [])
    }

    func testRevocationHoldsForAProcessThatSleptThroughItAndARestart() async throws {
        let app = try await world.open(consumer)
        for (revocation, refusal) in [
            (["app", "wipe", provider, "--yes"], "notActivated"), (["app", "remove", provider], "applicationNotFound"),
            (["entitlement", "withdraw", provider + "@1"], "notEntitled"), (["app", "lock", provider], "lockedOut"),
        ] {
            let running = try world.addProvider()
            try await app.ask("echo")
            running.freeze()
            // This broker never sees the process, so only the registry can tell the next one to refuse it.
            try world.restartBroker()
            _ = try World.succeeded(world.attempt(revocation), revocation)
            try world.restartBroker()
            assertContains(try running.finish(after: SIGCONT).output, "event notAuthorized \(refusal)")
            try expectRefusal("files", "--as", provider, "ls", is: refusal, saying: provider)
            expect(try await app.providers(of: testService), [])
        }
        XCTAssertEqual(world.prompts, [])
    }

    func testStartRemovesWhatAKillLeftHalfWritten() throws {
        let leftover = try world.write("home/data/" + Files.temporaryName(), world.read("home/data/keyring"))
        try world.restartBroker()
        XCTAssertNil(try Files.status(leftover))
        try assertNoteOpens()
    }
}
