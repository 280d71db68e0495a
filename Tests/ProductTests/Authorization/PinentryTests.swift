import KineticsProtocol
import KineticsSystem
import XCTest

/// The real pinentry programs, on a terminal that the test types on.
final class PinentryTests: PasswordTestCase {
    func testNewPasswordIsTypedTwiceWherePinentryDoesNotRepeatItself() async throws {
        let terminal = try await startAgent(asking: "pinentry-curses")
        let change = try world.start(["appkinetics", "passwd"], variables: unattended)
        for typed in [World.password, "brand new", "brand nwe", "brand new", "brand new"] {
            try terminal.awaitText("<Cancel>")
            try terminal.type(typed + "\r")
        }
        XCTAssertEqual(try change.finish().code, 0)
        assertContains(try commands(), "SETERROR The two did not match.")
        try world.cli("lock")
        try assertNoteOpens(variables: answering("brand new"))
    }

    func testPinentryThatRepeatsItselfIsNotAskedAThirdTime() async throws {
        let terminal = try await startAgent(asking: "pinentry-tty")
        let change = try world.start(["appkinetics", "passwd"], variables: unattended)
        for (question, typed) in [("Password:", World.password), ("Password:", "brand new"), ("again:", "brand new")] {
            try terminal.awaitText(question)
            try await eventually("pinentry has turned echo off") { !terminal.echoes }
            try terminal.type(typed + "\n")
        }
        XCTAssertEqual(try change.finish().code, 0)
        try world.cli("lock")
        try assertNoteOpens(variables: answering("brand new"))
    }

    func testPinentryIsToldToStayForAsLongAsThePromptDoes() async throws {
        let terminal = try await startAgent(asking: "pinentry-curses")
        try unlock(on: terminal, typing: World.password)
        let line = try XCTUnwrap(commands().fields(separatedBy: "\n").first { $0.hasPrefix("SETTIMEOUT ") })
        let seconds = try XCTUnwrap(Int(line.filter(\.isNumber)))
        XCTAssertGreaterThan(Duration.seconds(seconds), Limits.person)
    }

    func testQuestionWithAccentsIsShownWhereTheAgentHasNoLocale() async throws {
        let terminal = try await startAgent(asking: "pinentry-curses")
        try world.cli("app", "register", "--bundle-id", provider, "--exec", world.script("caf\u{E9}", "true"))
        let activation = try world.start(
            ["appkinetics", "activate", "--as", provider, "--easy"], variables: unattended)
        try terminal.awaitText("<Cancel>")
        try terminal.type(World.password + "\r")
        XCTAssertEqual(try activation.finish().code, 0)
        assertContains(terminal.transcript, "caf\u{E9}")
    }

    func testWithdrawnPromptLeavesEchoOn() async throws {
        let terminal = try await startAgent(asking: "pinentry-tty")
        try world.cli("lock")
        let reading = try world.start(["appkinetics", "files", "--as", consumer, "ls"], variables: unattended)
        try terminal.awaitText("Password:")
        try await eventually("pinentry has turned echo off") { !terminal.echoes }
        try reading.finish(after: SIGKILL)
        try await eventually("echo is back") { terminal.echoes }
    }

    /// Replaces the agent with one that runs this pinentry, and keeps what it is told in `commands`.
    private func startAgent(asking name: String) async throws -> PseudoTerminal {
        try XCTSkipIf(Path.program(named: name) == nil, "\(name) is not installed.")
        let terminal = try PseudoTerminal()
        let pinentry = try world.script("pinentry", "tee -a commands >latest; exec \(name) <latest")
        try await world.killProcesses(of: Product.agentID)
        _ = try world.start(
            ["appkinetics", "agent"], variables: ["APPKINETICS_PINENTRY": pinentry, "GPG_TTY": terminal.path])
        try await eventually("the agent is there") { try await !world.pids(of: Product.agentID).isEmpty }
        return terminal
    }

    private func commands() throws -> String { String(decoding: try world.read("commands"), as: UTF8.self) }

    private func unlock(on terminal: PseudoTerminal, typing password: String) throws {
        try world.cli("lock")
        let reading = try world.start(["appkinetics", "files", "--as", consumer, "get", "note"], variables: unattended)
        try terminal.awaitText("<Cancel>")
        try terminal.type(password + "\r")
        XCTAssertEqual(try reading.finish().output, "kept")
    }
}
