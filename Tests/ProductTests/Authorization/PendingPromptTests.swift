import KineticsProtocol
import KineticsSystem
import XCTest

final class PendingPromptTests: PasswordTestCase {
    func testAPromptIsShownWithWhoRaisedItAndThoseBehindItSaySo() async throws {
        try world.addApp(provider)
        try world.cli("lock")
        let terminal = try PseudoTerminal()
        let first = try terminal.start(["appkinetics", "files", "--as", consumer, "ls"], in: world)
        try terminal.awaitText("password for \(consumer): ")
        let summary = "A prompt raised by \(consumer) (process \(first.pid)) is being shown by that process."
        let second = try world.start(["sh", "-c", "exec appkinetics files --as \(provider) ls 2>&1"])
        assertContains(try second.readLine(), summary)
        assertContains(try world.cli("status").output, summary)
        XCTAssertEqual(
            try world.troubles(in: "waiting").map(\.message),
            ["\(summary) It asks: AppKinetics password for \(consumer):"])

        try terminal.type(World.password + "\n")
        XCTAssertEqual([try first.finish().code, try second.finish().code], [0, 0])
        expect(try await world.status().prompts, [])
    }

    func testAPromptThatNobodyCanShowOutlastsARestartAndNamesItsFix() async throws {
        try world.cli("lock")
        let waiting = try startUnattended("files", "--as", consumer, "ls")
        try world.restartBroker()
        try await eventually("the new broker knows of it") {
            try await world.status().prompts?.map(\.pid) == [waiting.pid]
        }
        XCTAssertEqual(try world.troubles(in: "waiting").map(\.fix), ["appkinetics unlock"])
    }

    func testAProgramWithNoLogHandlerSaysThatItWaits() throws {
        try world.addApp(provider, "--exec", World.program("test-app"))
        try world.cli("lock")
        let program = try world.start(["sh", "-c", "exec test-app 2>&1"], variables: unattended)
        assertContains(try program.readLine(), "appkinetics unlock")
    }
}
