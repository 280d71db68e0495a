import KineticsProtocol
import XCTest

@testable import KineticsBroker

final class UsageTests: XCTestCase {
    func testAppHasRoomUpToItsOwnLimit() {
        XCTAssertTrue(Usage(outputBytes: Limits.bufferedBytesPerApp - 1).hasRoom(forDescriptors: 0, within: Usage()))
        XCTAssertFalse(Usage(outputBytes: Limits.bufferedBytesPerApp).hasRoom(forDescriptors: 0, within: Usage()))
        let usage = Usage(queuedDescriptors: Limits.bufferedDescriptorsPerApp - 1)
        XCTAssertEqual([1, 2].map { usage.hasRoom(forDescriptors: $0, within: usage) }, [true, false])
    }

    func testStalledAppsCannotStopOneThatReads() {
        let total = Usage(outputBytes: Limits.bufferedBytes, queuedDescriptors: Limits.bufferedDescriptors)
        XCTAssertTrue(Usage().hasRoom(forDescriptors: Limits.descriptorsPerFrame, within: total))
        XCTAssertFalse(Usage(outputBytes: 1 << 20).hasRoom(forDescriptors: 0, within: total))
        XCTAssertFalse(Usage(queuedDescriptors: 1).hasRoom(forDescriptors: 1, within: total))
    }

    func testUnreadDescriptorsAreBoundedPerAppAndInAll() {
        let own = Usage(unreadDescriptors: Limits.unreadDescriptorsPerApp - 1)
        let total = Usage(unreadDescriptors: Limits.unreadDescriptors - 1)
        XCTAssertEqual([1, 2].map { own.mayPass(descriptors: $0, within: own) }, [true, false])
        XCTAssertEqual([1, 2].map { Usage().mayPass(descriptors: $0, within: total) }, [true, false])
    }

    func testReleasedChargeIsReturnedInFull() {
        var total = Usage(outputBytes: 10, inputBytes: 20, queuedDescriptors: 30, unreadDescriptors: 40)
        total.replace(Usage(outputBytes: 1, inputBytes: 2, queuedDescriptors: 3, unreadDescriptors: 4), with: Usage())
        XCTAssertEqual(
            [total.outputBytes, total.inputBytes, total.queuedDescriptors, total.unreadDescriptors], [9, 18, 27, 36])
    }
}
