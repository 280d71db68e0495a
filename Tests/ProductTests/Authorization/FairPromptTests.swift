import AppKinetics
import KineticsProtocol
import KineticsSystem
import XCTest

/// An app's own prompter, which answers when the test says so.
private struct HeldPrompter {
    let asked = Promise<Void>()
    let answer = Promise<String?>()

    var options: AuthorizationOptions {
        var options = AuthorizationOptions()
        options.prompter = { _ in
            asked.succeed(())
            return try await answer.value
        }
        return options
    }
}

private let readNote = ["appkinetics", "files", "--as", consumer, "get", "note"]

/// It waits out a real turn, so both cases share the wait, each in a home of its own.
final class SilentPromptTests: PasswordTestCase {
    func testOthersUnlockBehindASilentAskpassAndBehindAPendingReauthentication() async throws {
        let other = try World()
        try other.startBroker(development: false)
        try other.addApp(provider)
        try other.addApp(consumer)
        let prompter = HeldPrompter()
        let app = try await other.open(provider, options: prompter.options)
        try other.cli("lock")
        let reauthentication = Task { try await app.reauthenticate() }
        try await prompter.asked.value
        let behindReauthentication = try other.start(["appkinetics", "files", "--as", consumer, "ls"])

        try world.cli("lock")
        let silent = try world.start(
            readNote, variables: ["APPKINETICS_ASKPASS": world.script("silent", "touch asked; exec sleep 600")])
        try await eventually("the silent askpass program runs") { Files.exists(world.folder + "/asked") }
        XCTAssertEqual(try world.start(readNote).finish().output, "kept")
        XCTAssertEqual(try silent.finish().output, "kept")

        XCTAssertEqual(try behindReauthentication.finish().code, 0)
        // The reauthentication still stands, and still takes its own answer.
        prompter.answer.succeed(nil)
        await expectError(.promptCancelled) { try await reauthentication.value }
        try await other.destroy()
    }
}

final class FairPromptTests: PasswordTestCase {
    override var hasFullCostKeyring: Bool { true }

    func testAppsOwnPrompterCancelsOnlyForItself() async throws {
        try world.addApp(provider)
        var options = AuthorizationOptions()
        options.prompter = { _ in nil }
        let app = try await world.open(provider, options: options)
        try world.cli("lock")
        let waiting = try startUnattended("files", "--as", consumer, "ls")
        await expectError(.promptCancelled) { try await app.unlock() }
        try world.cli("unlock")
        assertContains(try waiting.finish().output, "\"note\"")
    }

    func testScriptWithAStalePasswordSpendsOnlyItsOwnTries() async throws {
        try world.addApp(provider)
        try world.cli("lock")
        let waiting = try startUnattended("files", "--as", provider, "ls")
        let stale = try answering("stale")
        for _ in 0..<Limits.wrongPasswordsPerApp {
            try expectNoteShut(variables: stale, is: "wrongPassword", saying: "wrong")
        }
        try expectNoteShut(variables: stale, is: "locked", saying: "no more are tried from \(consumer)")
        expect(try await world.status().wrongPasswords, Limits.wrongPasswordsPerApp)
        try world.cli("unlock")
        XCTAssertEqual(try waiting.finish().code, 0)
        try world.cli("lock")
        try assertNoteOpens()
    }

    func testAppsNeverTakeThePersonsLastTry() async throws {
        try world.cli("policy", "set", "maxWrongPasswords", "2")
        var options = AuthorizationOptions()
        options.prompter = { _ in "stale" }
        let app = try await world.open(consumer, options: options)
        await expectError(.locked, saying: "appkinetics lock; appkinetics unlock") { try await app.reauthenticate() }
        expect(try await world.status().wrongPasswords, 1)
        try world.cli("lock")
        let terminal = try PseudoTerminal()
        let reading = try terminal.start(readNote, in: world)
        try terminal.answer("password for \(consumer): ", with: World.password)
        XCTAssertEqual(try reading.finish().output, "kept")
    }
}
