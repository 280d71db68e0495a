import AppKinetics
import AppKineticsTesting
import KineticsSystem
import XCTest

/// Calls that wait for one database or handle must leave the workers to the rest of the process.
final class QueuedCallTests: XCTestCase {
    /// Starts twice as many calls as there are workers, and has other file work done before `release` lets them run.
    private static func assertFilesWork(
        in app: Application, whileQueueing call: @escaping @Sendable () async throws -> Void, release: () -> Void
    ) async throws {
        // The loop runs its tasks in order, each up to its first wait.
        let loop = try EventLoop.shared()
        let calls = (0..<32).map { _ in Task(executorPreference: loop, operation: call) }
        let written = XCTestExpectation(description: "another file is written")
        let writing = Task(executorPreference: loop) {
            try await app.files.write(Data([1]), to: "other")
            written.fulfill()
        }
        let result = await XCTWaiter.fulfillment(of: [written], timeout: 30)
        XCTAssertEqual(result, .completed)
        release()
        for task in calls + [writing] { try await task.value }
    }

    func testQueriesBehindALongTransactionTakeNoWorkers() async throws {
        try await TestBroker.run { broker in
            let app = try await broker.app("test.app")
            let database = try await app.files.database(at: "db")
            let begun = Promise<Void>()
            let gate = DispatchSemaphore(value: 0)
            let transaction = Task {
                try await database.transaction { _ in
                    begun.succeed(())
                    gate.wait()
                }
            }
            try await begun.value
            try await Self.assertFilesWork(in: app) {
                _ = try await database.query("SELECT 1")
            } release: {
                gate.signal()
            }
            try await transaction.value
        }
    }

    func testWritesToAFileThatAnotherProcessHasLockedTakeOneWorker() async throws {
        try await TestBroker.run { broker in
            let app = try await broker.app("test.app")
            let handle = try await app.files.open("log", for: .appending)
            let folder = try Home(root: broker.home).container(of: "test.app") + "/files"
            var locked: [Descriptor] = []
            for name in try Files.list(folder) where try Files.status("\(folder)/\(name)")?.isRegularFile == true {
                locked.append(try Files.open("\(folder)/\(name)", O_RDWR))
            }
            for file in locked { XCTAssertEqual(flock(file.number, LOCK_EX), 0) }
            let finished = Guarded(0)
            try await Self.assertFilesWork(in: app) {
                try await handle.write(Data([1]))
                finished.withLock { $0 += 1 }
            } release: {
                XCTAssertEqual(finished.value, 0)
                locked = []
            }
            let size = try await handle.size()
            XCTAssertEqual(size, 32)
        }
    }
}
