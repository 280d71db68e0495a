import KineticsSystem
import XCTest

/// The password prompt of a command that runs as a job of a shell.
final class JobControlTests: PasswordTestCase {
    private let question: String = "password for \(consumer): "

    func testCtrlZStopsTheJobWithEchoOnAndFgAsksAgain() async throws {
        let (terminal, shell) = try startJob(thenRunning: "read line; fg")
        try terminal.type("half\u{1A}")
        try shell.awaitLine("status \(128 + SIGTSTP)")
        XCTAssertTrue(terminal.echoes)
        try terminal.type("fg\n")
        try await assertAsksAgain(on: terminal, shell)
    }

    func testJobInTheBackgroundLeavesTheTerminalToTheShell() async throws {
        let (terminal, shell) = try startJob(thenRunning: "bg; read line; echo \"read $line\"; read line; fg")
        try terminal.type("\u{1A}")
        try shell.awaitLine("status \(128 + SIGTSTP)")
        try terminal.type("for the shell\n")
        try shell.awaitLine("read for the shell")
        XCTAssertTrue(terminal.echoes)
        try terminal.type("fg\n")
        try await assertAsksAgain(on: terminal, shell)
    }

    func testEchoGoesOffAgainAfterAStopFromOutside() async throws {
        // An interactive shell puts its own settings back when a job stops.
        let (terminal, shell) = try startJob(thenRunning: "stty sane; fg")
        kill(try XCTUnwrap(Int32(String(decoding: world.read("job"), as: UTF8.self).trimmed)), SIGSTOP)
        try await assertAsksAgain(on: terminal, shell)
    }

    func testQuitKeyEndsTheJobAndIsNoPartOfAPassword() async throws {
        // Swift's crash handler takes SIGQUIT too, and on a terminal it waits for a key.
        world.environment["SWIFT_BACKTRACE"] = "enable=no"
        let (terminal, shell) = try startJob(thenRunning: "true")
        try terminal.type("half\u{1C}")
        try shell.awaitLine("status \(128 + SIGQUIT)")
        expect(try await world.status().wrongPasswords, 0)
    }

    /// Returns once the job asks. The shell prints the job's status when it stops or ends, and goes on to `rest`.
    private func startJob(thenRunning rest: String) throws -> (PseudoTerminal, RunningProcess) {
        try world.cli("policy", "set", "maxWrongPasswords", "1")
        try world.cli("lock")
        let terminal = try PseudoTerminal()
        let job = try world.script("reader", "echo $$ >job; exec appkinetics files --as \(consumer) get note >got")
        let shell = try terminal.start(
            ["dash", "-c", "ulimit -c 0; set -m; \(job); echo status $?; \(rest)"], in: world)
        try terminal.awaitText(question)
        return (terminal, shell)
    }

    private func assertAsksAgain(on terminal: PseudoTerminal, _ shell: RunningProcess) async throws {
        try terminal.awaitText(question)
        XCTAssertFalse(terminal.echoes)
        try terminal.type(World.password + "\n")
        XCTAssertEqual(try shell.finish().code, 0)
        XCTAssertEqual(try world.read("got"), Array("kept".utf8))
    }
}
