import KineticsProtocol
import KineticsSystem
import XCTest

final class BugReportTests: PasswordTestCase {
    func testReportHasTheSetUpAndNoSecrets() throws {
        try world.cli("policy", "set", "auditCalls", #"["*"]"#)
        try world.cli("policy", "set", "appConfig", #"{"\#(consumer)": {"config": "SECRET"}}"#)
        try world.addApp(
            provider, "--provides", testService, "--", world.script("handler", "tee /dev/stderr"), "--token=SECRET")
        try world.cli("call", "--as", consumer, testService, "echo", #""SECRET""#)
        try world.cli("files", "--as", consumer, "put", "-", "SECRET", input: "SECRET")
        try world.cli("app", "block", consumer, "--message", "SECRET")

        let path = try XCTUnwrap(world.cli("doctor", "--report", "--json").json["path"]?.string)
        let bytes = try world.read(path)
        let report = try JSONReader.read(bytes, source: path)
        XCTAssertEqual(report["version"], .string(Product.version))
        XCTAssertEqual(report["apps"]?.array?.map { $0["blocked"] }, [true, false])
        XCTAssertEqual(report["log"]?.array?.contains { $0["event"] == "call" }, true)
        for secret in ["SECRET", World.password, World.user, world.folder] {
            XCTAssertFalse(String(decoding: bytes, as: UTF8.self).contains(secret), secret)
        }
        XCTAssertEqual(try Files.status("\(world.folder)/\(path)")?.raw.st_mode, S_IFREG | 0o600)
        try expectRefusal("doctor", "--report", path, is: "fileExists", saying: path)
    }

    func testQuestionOfAWaitingPromptIsLeftOut() throws {
        try world.cli("lock")
        let terminal = try PseudoTerminal()
        let asking = try terminal.start(["appkinetics", "files", "--as", consumer, "ls"], in: world)
        let question = "password for \(consumer):"
        try terminal.awaitText(question)
        assertContains(try world.attempt(["doctor"]).output, question)
        let report = try world.cli("doctor", "--report", "-").output
        assertContains(report, "This one is left out.")
        XCTAssertFalse(report.contains(question))
        try terminal.type(World.password + "\n")
        XCTAssertEqual(try asking.finish().code, 0)
    }

    func testReportIsMadeWithoutABroker() throws {
        try world.stopBroker()
        let report = try world.cli("doctor", "--report", "-").json
        XCTAssertEqual([report["broker"], report["apps"], report["log"]], [.null, .null, .null])
        XCTAssertEqual(report["findings"]?[0]?["level"], "problem")
    }
}
