import KineticsSystem
import TestSupport
import XCTest

final class QueueTests: XCTestCase {
    func testQueueBehavesLikeAnArray() {
        var queue = Queue<Int>()
        var model = [Int]()
        var generator = SeededGenerator(state: 3)
        for step in 0..<3000 {
            if step % 500 == 499 {
                queue.removeAll { $0.isMultiple(of: 3) }
                model.removeAll { $0.isMultiple(of: 3) }
            } else if generator.next() % 100 < 55 {
                queue.append(step)
                model.append(step)
            } else {
                XCTAssertEqual(queue.popFirst(), model.isEmpty ? nil : model.removeFirst())
            }
            XCTAssertEqual(
                [queue.count, queue.first, queue.second], [model.count, model.first, model.dropFirst().first])
        }
        XCTAssertEqual(queue.elements, model)
    }
}
