import KineticsModel
import KineticsSystem
import XCTest

final class TurnstileTests: XCTestCase {
    func testTasksPassInOrderAndACancelledOneLeavesNoGap() async throws {
        let turnstile = Turnstile()
        let passed = Guarded<[Int]>([])
        // The loop runs its tasks in order, each up to its first wait.
        let loop = try EventLoop.shared()
        let tasks = try await turnstile.pass {
            let tasks = (0..<4).map { number in
                Task(executorPreference: loop) { try await turnstile.pass { passed.withLock { $0.append(number) } } }
            }
            await Task(executorPreference: loop) {}.value
            tasks[1].cancel()
            _ = await tasks[1].result
            XCTAssertEqual(passed.value, [])
            return tasks
        }
        for task in tasks { _ = await task.result }
        try await turnstile.pass { passed.withLock { $0.append(4) } }
        XCTAssertEqual(passed.value, [0, 2, 3, 4])
    }
}
