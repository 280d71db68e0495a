import AppKinetics
import KineticsProtocol
import KineticsSystem
import XCTest

/// Has a copy of the test app as `bin/python3`, first on the `PATH`, and a broker.
class IdentityTestCase: ProductTestCase {
    let other: String = "com.example.other"

    var python: String { world.folder + "/bin/python3" }

    override func setUp() async throws {
        try await super.setUp()
        try world.shell(
            "mkdir bin elsewhere; cp \(World.program("test-app").shellWord) bin/python3; touch app.py other.py")
        world.environment["PATH"] = "\(world.folder)/bin:\(world.environment["PATH"] ?? "")"
        world.environment["TEST_APP_IS_INTERPRETER"] = "1"
        try world.startBroker()
    }

    func register(_ bundleID: String = provider, _ options: String) throws {
        try world.shell("appkinetics app register --bundle-id \(bundleID) --provides \(testService) \(options)")
    }

    /// What the stand-in interpreter prints when this shell command starts it.
    func output(of command: String) throws -> String {
        try world.start(["sh", "-c", command], variables: ["TEST_APP_EXITS_WITH": "0"]).finish().output
    }

    func description(from command: String) throws -> Value { try Self.parse(output(of: command)) }

    /// Has the broker launch the app if need be.
    func describeRunning(_ bundleID: String = provider) throws -> Value {
        try world.cli("call", "--as", bundleID, "--to", bundleID, testService, "describe").json
    }

    static func parse(_ output: String) throws -> Value { try JSONReader.read(Array(output.utf8), source: output) }

    func assert(_ commands: String..., become bundleID: String, file: StaticString = #filePath, line: UInt = #line)
        throws
    {
        for command in commands {
            XCTAssertEqual(try description(from: command)["app"], .string(bundleID), command, file: file, line: line)
        }
    }

    /// They neither find the app by themselves, nor get it by naming it.
    func assertRefused(_ commands: String..., file: StaticString = #filePath, line: UInt = #line) throws {
        for command in commands {
            assertContains(try output(of: command), "error applicationNotFound", file: file, line: line)
            let named = try output(of: "export APPKINETICS_APP=\(provider); \(command)")
            assertContains(named, "error wrongExecutable", file: file, line: line)
            assertContains(named, "appkinetics app run \(provider)", file: file, line: line)
        }
    }
}
