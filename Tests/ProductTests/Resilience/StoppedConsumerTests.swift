import AppKinetics
import KineticsSystem
import XCTest

final class StoppedConsumerTests: ProductTestCase {
    func testIdleProviderExitsThoughItsConsumerIsStoppedAndTheReplyStillArrives() async throws {
        try world.startBroker()
        try world.shell("mkfifo started proceed")
        let handler = try world.script("handler", "cd \(world.folder); echo >started; read go <proceed; echo 7")
        try world.addApp(provider, "--provides", testService, "--idle-exit", "1", "--", handler)
        try world.addApp(consumer)
        let caller = try world.start(["appkinetics", "call", "--as", consumer, "--timeout", "600", testService, "any"])
        try world.shell("read word <started")
        expect(try await world.pids(of: provider).count, 1)

        caller.freeze()
        try world.shell("echo >proceed")
        try await eventually("the provider has exited") { try await world.pids(of: provider).isEmpty }

        let ending = try caller.finish(after: SIGCONT)
        XCTAssertEqual(ending.code, 0, ending.errors)
        XCTAssertEqual(try ending.json, 7)
    }
}
