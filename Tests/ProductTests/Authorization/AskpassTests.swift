import KineticsSystem
import XCTest

final class AskpassTests: PasswordTestCase {
    func testFailingAskpassCancelsInAHostThatIgnoresItsChildren() async throws {
        for body in ["exit 1", "echo Cancelled; exit 1", "kill -KILL $$"] {
            let host = try startHostIgnoringChildren(askpass: body)
            assertContains(try host.readLine(), "error promptCancelled")
            try host.finish()
            expect(try await world.status().wrongPasswords, 0)
        }
    }

    func testAskpassAnswersInAHostThatIgnoresItsChildren() throws {
        let host = try startHostIgnoringChildren(askpass: "printf '\(World.password)'")
        XCTAssertEqual(try host.readLine(), "ready")
    }

    func testWithdrawnAskpassIsAskedToEndAndThenKilled() async throws {
        try world.cli("lock")
        let stubborn = try world.script(
            "stubborn", "trap 'touch asked' TERM; echo $$ >pid.new; mv pid.new pid; while :; do sleep 0.1; done")
        _ = try world.start(
            ["appkinetics", "files", "--as", consumer, "ls"], variables: ["APPKINETICS_ASKPASS": stubborn])
        try await eventually("the askpass program runs") { Files.exists(world.folder + "/pid") }
        let pid = try XCTUnwrap(Int32(String(decoding: world.read("pid"), as: UTF8.self).trimmed))
        let askpass = try XCTUnwrap(ProcessID(pid: pid))
        try world.cli("unlock")
        try await eventually("the askpass program has ended") { !askpass.isRunning }
        XCTAssertTrue(Files.exists(world.folder + "/asked"))
    }

    func testAskpassThatCannotRunIsNamed() throws {
        try world.cli("lock")
        let broken = try world.write("broken", "#!/no/such/interpreter\n".utf8, mode: 0o700)
        let ending = try world.attempt(["unlock"], variables: ["APPKINETICS_ASKPASS": broken])
        XCTAssertEqual(ending.code, 1)
        assertContains(ending.errors, broken)
    }

    private func startHostIgnoringChildren(askpass body: String) throws -> RunningProcess {
        try world.cli("app", "register", "--bundle-id", consumer, "--exec", World.program("test-app"))
        try world.cli("lock")
        return try world.start(
            ["env", "--ignore-signal=CHLD", World.program("test-app")],
            variables: ["APPKINETICS_ASKPASS": world.script("askpass", body)])
    }
}
