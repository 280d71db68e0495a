import KineticsSystem
import XCTest

/// One password, as three keyboards send it.
enum Spelled {
    static let composed: String = "caf\u{E9} Vi\u{1EC7}t"
    static let decomposed: String = "cafe\u{301} Vie\u{323}\u{302}t"
    static let mixed: String = "caf\u{E9} Vi\u{EA}\u{323}t"
    static let all: [String] = [composed, decomposed, mixed]
}

final class SpellingTests: PasswordTestCase {
    func testPasswordOpensHoweverItsAccentsAreEncodedAndCountsAsOneAttempt() throws {
        try world.cli("policy", "set", "maxWrongPasswords", "1")
        var present = World.password
        for chosen in Spelled.all {
            try world.cli("passwd", variables: answering(present, chosen))
            present = chosen
            for typed in Spelled.all {
                try world.cli("lock")
                try assertNoteOpens(variables: answering(typed))
            }
        }
    }

    func testWrongPasswordWithAccentsCountsOnce() async throws {
        try world.cli("lock")
        try expectNoteShut(variables: answering(Spelled.mixed), is: "wrongPassword", saying: "wrong")
        expect(try await world.status().wrongPasswords, 1)
    }

    func testRepetitionMayBeSpelledDifferently() throws {
        let terminal = try PseudoTerminal()
        let change = try terminal.start(["appkinetics", "passwd"], in: world)
        try terminal.answer("command line): ", with: World.password)
        try terminal.answer("new AppKinetics password: ", with: Spelled.composed)
        try terminal.answer("again: ", with: Spelled.decomposed)
        XCTAssertEqual(try change.finish().code, 0)
        try world.cli("lock")
        try assertNoteOpens(variables: answering(Spelled.composed))
    }

    func testPasswordThatIsNotUTF8IsComparedByItsBytes() throws {
        func printing(_ escaped: String) throws -> [String: String?] {
            ["APPKINETICS_ASKPASS": try world.script("latin-1", "printf '\(escaped)\\n'")]
        }
        try world.cli(
            "recover", input: world.cli("recovery-code", "create").output, variables: printing(#"caf\351\377"#))
        try world.cli("lock")
        try expectNoteShut(variables: printing(#"caf\350\377"#), is: "wrongPassword", saying: "wrong")
        try assertNoteOpens(variables: printing(#"caf\351\377"#))
    }
}
