import KineticsContainer
import KineticsCrypto
import KineticsSystem
import XCTest

/// A real home with a password, and one activated app that has stored a note.
class PasswordTestCase: ProductTestCase {
    /// For a command that has no way to ask anybody.
    let unattended: [String: String?] = ["APPKINETICS_ASKPASS": nil]

    /// Whether the first activation makes the keyring, at the product's scrypt cost, which every unlock then pays.
    /// Tests of the password itself need that, and so do those in which something happens while it is being checked.
    var hasFullCostKeyring: Bool { false }

    override func setUp() async throws {
        try await super.setUp()
        world.environment["APPKINETICS_POWER_PROFILE"] = world.folder + "/power"
        if !hasFullCostKeyring { try world.store(Keyring.cheap(.random(), password: World.password)) }
        try world.startBroker(development: false)
        try world.addApp(consumer)
        try world.cli("files", "--as", consumer, "put", "-", "note", input: "kept")
        try world.forgetPrompts()
    }

    func answering(_ answers: String...) throws -> [String: String?] {
        ["APPKINETICS_ASKPASS": try world.askpass(answering: answers)]
    }

    func assertNoteOpens(variables: [String: String?] = [:], file: StaticString = #filePath, line: UInt = #line) throws
    {
        XCTAssertEqual(
            try world.cli("files", "--as", consumer, "get", "note", variables: variables).output, "kept", file: file,
            line: line)
    }

    func expectNoteShut(
        variables: [String: String?] = [:], is name: String, saying cause: String, file: StaticString = #filePath,
        line: UInt = #line
    ) throws {
        try expectRefusal(
            "files", "--as", consumer, "get", "note", variables: variables, is: name, saying: cause, file: file,
            line: line)
    }

    /// Starts a command that nobody can answer for, and returns once it says that it waits.
    func startUnattended(_ words: String...) throws -> RunningProcess {
        let waiting = try world.start(
            ["sh", "-c", "exec appkinetics --json \"$@\" 2>&1", "sh"] + words, variables: unattended)
        assertContains(try waiting.readLine(), "appkinetics unlock")
        return waiting
    }
}
