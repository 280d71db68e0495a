import XCTest

@testable import KineticsBroker

final class FlowTests: XCTestCase {
    /// The reader had frame 7 from the last broker, so frame 8 ends the drop before the request for 7 is answered.
    func testFrameThatIsAskedForAgainAndHasPassedMeanwhileDoesNotPassTwice() {
        var flow = Flow()
        XCTAssertEqual(flow.offered(7, readerHasRoom: false), .drop)
        flow.wasAcknowledged(upTo: 8)
        XCTAssertEqual((8...9).map { flow.offered($0, readerHasRoom: true) }, [.pass, .pass])
        XCTAssertEqual((7...10).map { flow.offered($0, readerHasRoom: true) }, [.ignore, .ignore, .ignore, .pass])
    }

    func testSenderGoesOnAfterALaneHasDeliveredWhatWasDropped() {
        var flow = Flow()
        XCTAssertEqual(flow.offered(7, readerHasRoom: false), .drop)
        flow.senderLeftLane()
        XCTAssertEqual(flow.offered(21, readerHasRoom: true), .pass)
    }
}
