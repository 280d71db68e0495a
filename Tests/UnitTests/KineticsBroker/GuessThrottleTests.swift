import XCTest

@testable import KineticsBroker

final class GuessThrottleTests: XCTestCase {
    func testWaitDoublesAfterThreeGuessesUpToFiveMinutes() {
        let waits = [0, 2, 3, 4, 8, 9, Int.max].map { GuessThrottle(wrongGuesses: $0, lastWrongGuess: 50).wait(at: 50) }
        XCTAssertEqual(waits, [0, 0, 5, 10, 160, 300, 300])
    }

    func testWaitRunsOutAndAClockSetBackDoesNotLengthenIt() {
        let throttle = GuessThrottle(wrongGuesses: 3, lastWrongGuess: 1000)
        XCTAssertEqual([1004, 1005, 2000, 10].map { throttle.wait(at: $0) }, [1, 0, 0, 0])
    }
}
