import KineticsProtocol
import KineticsSystem
import XCTest

final class StoppedDelegateTests: PasswordTestCase {
    private func assertFails(
        _ process: RunningProcess, as name: String, naming pid: Int32, line: UInt = #line
    ) throws {
        let ending = try process.finish()
        XCTAssertEqual(try ending.json["error"]?["name"], .string(name), ending.errors, line: line)
        assertContains(ending.errors, "is stopped.\nContinue it with: kill -CONT \(pid)", line: line)
    }

    /// The waits run side by side, so that the test sits through only one.
    func testWhoeverWaitsForAStoppedAgentOrHelperIsToldHowToContinueIt() async throws {
        let newcomer = "com.example.newcomer"
        try world.cli("app", "register", "--bundle-id", newcomer)
        let helper = try world.addProvider()
        let agents = try await world.pids(of: Product.agentID)
        let agent = try XCTUnwrap(agents.first)
        XCTAssertEqual(try world.troubles(in: "delegates").map(\.message), [])
        try world.cli("lock")
        let terminal = try PseudoTerminal()
        let prompted = try terminal.start(["appkinetics", "--json", "files", "--as", consumer, "ls"], in: world)
        try terminal.awaitText("password for \(consumer): ")

        helper.freeze()
        kill(agent, SIGSTOP)
        try await eventually("the agent has stopped") { ProcessID(pid: agent)?.isStopped == true }
        let unlocking = try world.start(["appkinetics", "--json", "unlock"])
        let activating = try world.start([
            "appkinetics", "--json", "activate", "--as", newcomer, "--easy", "--helper", provider,
        ])
        XCTAssertEqual(try world.troubles(in: "delegates").map(\.fix), ["kill -CONT \(agent)"])
        try assertFails(prompted, as: "delegateUnavailable", naming: agent)
        XCTAssertTrue(terminal.echoes)
        try assertFails(unlocking, as: "delegateUnavailable", naming: agent)
        try assertFails(activating, as: "helperUnavailable", naming: helper.pid)

        kill(agent, SIGCONT)
        try assertNoteOpens()
    }
}
