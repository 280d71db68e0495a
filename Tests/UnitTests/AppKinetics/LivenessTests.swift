import KineticsProtocol
import KineticsSystem
import XCTest

@testable import AppKinetics

final class LivenessTests: XCTestCase {
    func testOnlyAPeerKnownToBeStoppedHasLessTimeThanAPerson() throws {
        let liveness = Liveness(loop: try EventLoop(), ping: {}, reachablePeer: { nil })
        XCTAssertFalse(liveness.isTooLong(Limits.delegateSilence - .seconds(1), isStopped: true))
        XCTAssertTrue(liveness.isTooLong(Limits.delegateSilence, isStopped: true))
        for isStopped in [false, nil] {
            XCTAssertFalse(liveness.isTooLong(Limits.person - .seconds(1), isStopped: isStopped))
            XCTAssertTrue(liveness.isTooLong(Limits.person, isStopped: isStopped))
        }
    }
}
