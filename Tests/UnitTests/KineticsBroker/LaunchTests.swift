import KineticsProtocol
import XCTest

@testable import KineticsBroker

final class LaunchTests: XCTestCase {
    private let first: ChannelID = ChannelID()
    private let second: ChannelID = ChannelID()
    private let attempt: Launch.Attempt = Launch.Attempt(number: 1)

    func testSimultaneousRequestsShareOneLaunchAndFailOnce() {
        var launch = Launch()
        let actions = [first, second, first].map { launch.requested(by: $0, mayStart: true) }
        XCTAssertEqual(actions, [.spawn(attempt), .wait, .wait])
        XCTAssertEqual(launch.failed(attempt), .fail([first, second]))
        XCTAssertEqual(launch.failed(attempt), .wait)
    }

    func testOldExitDoesNotFailNewLaunch() {
        var launch = Launch()
        _ = launch.requested(by: first, mayStart: true)
        launch.succeeded()
        launch.withdraw(first)
        XCTAssertEqual(launch.requested(by: second, mayStart: true), .spawn(Launch.Attempt(number: 2)))
        XCTAssertEqual(launch.failed(attempt), .wait)
        XCTAssertEqual(launch.waiting, [second])
    }

    func testLaunchOutlivesTheCallerThatBeganIt() {
        var launch = Launch()
        _ = launch.requested(by: first, mayStart: true)
        launch.withdraw(first)
        XCTAssertEqual(launch.requested(by: second, mayStart: true), .wait)
        XCTAssertEqual(launch.failed(attempt), .fail([second]))
    }

    func testNothingIsSpawnedWhileAProcessIsOnItsWay() {
        var launch = Launch()
        XCTAssertEqual(launch.requested(by: first, mayStart: false), .wait)
        XCTAssertEqual(launch.waiting, [first])
    }
}
