import Foundation
import KineticsSystem
import XCTest

final class ParentExitTests: ProductTestCase {
    func testBrokerOutlivesTheThreadThatStartedIt() async throws {
        let command = world.command(["appkineticsd", "--dev", "--exit-with-parent"])
        let started = Promise<(broker: Int32, thread: String)>()
        let kept = Guarded<RunningProcess?>(nil)
        try startThread(named: "starter") {
            started.resolve(
                Result {
                    let broker = try RunningProcess(command).awaitLine("ready")
                    kept.withLock { $0 = broker }
                    return (broker.pid, try Files.readLink("/proc/thread-self"))
                })
        }
        let (broker, thread) = try await started.value
        // The kernel sends its signal before the thread's entry goes.
        try await eventually("the thread has ended") { !Files.exists("/proc/" + thread) }
        try world.addApp(consumer)
        expect(try await world.status().pid, broker)
        withExtendedLifetime(kept) {}
    }

    func testBrokerStopsInGoodOrderWhenItsParentIsKilled() async throws {
        let parent = try world.start(["sh", "-c", "appkineticsd --dev --exit-with-parent & wait"]).awaitLine("ready")
        let pid = try await world.status().pid
        let broker = try XCTUnwrap(ProcessID(pid: pid))
        try parent.finish(after: SIGKILL)
        try await eventually("the broker has ended") { !broker.isRunning }
        XCTAssertFalse(Files.exists(world.home.adminSocket))
    }
}
