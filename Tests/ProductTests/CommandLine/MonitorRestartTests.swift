import AppKinetics
import KineticsProtocol
import KineticsSystem
import XCTest

final class MonitorRestartTests: CallingTestCase {
    func testMonitorGoesOnAfterEachRestartAndWarnsOnStandardError() async throws {
        let monitor = try world.start(["appkinetics", "monitor", "--json"])
        try await awaitNote("Monitoring.", count: 1, from: monitor)
        for (index, signal) in [SIGTERM, SIGKILL].enumerated() {
            try world.restartBroker(signal)
            try await awaitNote("Calls may have been missed", count: index + 1, from: monitor)
            try await app.ask("echo")
            let line = try JSONReader.read(Array(monitor.readLine().utf8), source: "A line")
            XCTAssertEqual(line["outcome"], "reply")
        }

        try world.stopBroker()
        try await awaitNote("Waiting 15 s", count: 3, from: monitor)
        XCTAssertEqual(try monitor.finish(after: SIGINT).status, .killed(signal: SIGINT))
        try expectRefusal("monitor", is: "brokerUnavailable", saying: "No broker answers")
    }

    private func awaitNote(_ note: String, count: Int, from monitor: RunningProcess) async throws {
        try await eventually("the monitor has said \(note.quoted)") {
            monitor.errorsSoFar.ranges(of: note).count == count
        }
    }
}
