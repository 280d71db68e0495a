import Foundation
import KineticsSystem
import XCTest

@testable import KineticsBroker

final class DiskTests: XCTestCase {
    /// The next broker of the same process must not start beside a wipe of this one's.
    func testStopWaitsForADeletionUnlessTheProcessIsExiting() async throws {
        let disk = Disk()
        let begun = Promise<Void>()
        let gate = DispatchSemaphore(value: 0)
        let hasEnded = Guarded(false)
        let deletion = Task {
            try await disk.delete {
                begun.succeed(())
                gate.wait()
                hasEnded.withLock { $0 = true }
            }
        }
        try await begun.value

        let hadEndedAtStop = Promise<Bool>()
        try startThread(named: "stop") {
            disk.stop(isExiting: false)
            hadEndedAtStop.succeed(hasEnded.value)
        }
        // The disk refuses new work once that thread has begun to stop it.
        while (try? await disk.run {}) != nil { await Task.yield() }
        disk.stop(isExiting: true)

        gate.signal()
        let hadEnded = try await hadEndedAtStop.value
        XCTAssertTrue(hadEnded)
        _ = await deletion.result
    }
}
