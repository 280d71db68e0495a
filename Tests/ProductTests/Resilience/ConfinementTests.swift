import Foundation
import KineticsSystem
import XCTest

final class ConfinementTests: ProductTestCase {
    func testLoopStateThatIsUsedFromAnotherThreadStopsADebugBuild() throws {
        #if !DEBUG
            throw XCTSkip("A release build does not check.")
        #endif
        for state in ["bound", "alarm", "stream"] {
            let proper = try world.start(["stray-thread", state, "locked"]).finish()
            XCTAssertEqual(proper.output, "used\n", proper.errors)
            let stray = try world.start(["stray-thread", state], variables: ["SWIFT_BACKTRACE": "enable=no"]).finish()
            XCTAssertEqual(stray.output, "", state)
            XCTAssertNotEqual(stray.status, .exited(0), state)
            assertContains(stray.errors, "Loop state was used without the loop's lock.")
        }
    }
}
