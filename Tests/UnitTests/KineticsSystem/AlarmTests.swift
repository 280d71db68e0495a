import KineticsSystem
import TestSupport
import XCTest

final class AlarmTests: XCTestCase {
    func testAlarmsRingInOrderOfTheirLatestDeadlines() throws {
        let loop = try EventLoop.shared()
        let finished = expectation(description: "The last alarm rang")
        var generator = SeededGenerator(state: 2)
        var rung: [Int] = []
        let alarms = (0..<100).map { number in Alarm(on: loop) { rung.append(number) } }
        let last = Alarm(on: loop) { finished.fulfill() }
        // Every deadline is long past, and none can ring until the lock is dropped.
        loop.withLock {
            for alarm in alarms { alarm.set(at: Instant(nanoseconds: .random(in: 1...500, using: &generator))) }
            for number in alarms.indices.shuffled(using: &generator) {
                alarms[number].set(at: Instant(nanoseconds: Int64(number + 1)))
                alarms[number].set(noLaterThan: Instant(nanoseconds: Int64(900 - number)))
            }
            for number in stride(from: 0, to: 100, by: 3) { alarms[number].cancel() }
            last.set(at: Instant(nanoseconds: 1000))
        }
        wait(for: [finished], timeout: 60)
        loop.withLock {
            XCTAssertEqual(rung, (0..<100).filter { !$0.isMultiple(of: 3) })
            XCTAssertFalse(alarms.contains(where: \.isSet))
        }
    }
}
