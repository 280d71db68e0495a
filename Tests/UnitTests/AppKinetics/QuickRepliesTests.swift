import XCTest

@testable import AppKinetics

final class QuickRepliesTests: XCTestCase {
    func testCallerOfAQuickProviderWaitsForMostRepliesButNotForAll() {
        XCTAssertEqual(waits(among: 320, wasAnswered: true), 310)
    }

    func testCallerOfASlowProviderSoonAllButStopsWaiting() {
        XCTAssertLessThan(waits(among: 10_000, wasAnswered: false), 20)
    }

    private func waits(among calls: Int, wasAnswered: Bool) -> Int {
        var replies = QuickReplies()
        return (0..<calls).count { _ in
            guard replies.shouldWait() else { return false }
            replies.waited(wasAnswered: wasAnswered)
            return true
        }
    }
}
