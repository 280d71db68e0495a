import TestSupport

/// Runs events in the order of their times, which are microseconds that never really pass. All chance comes from here.
final class VirtualTime {
    private(set) var now: Int = 0
    private var generator: SeededGenerator
    /// Latest first.
    private var events: [(time: Int, action: () throws -> Void)] = []

    init(seed: UInt64) { generator = SeededGenerator(state: seed) }

    func pick(_ range: ClosedRange<Int>) -> Int { Int.random(in: range, using: &generator) }

    func oneIn(_ count: Int) -> Bool { pick(1...count) == 1 }

    /// Events with the same time run in the order in which they were added.
    func at(_ time: Int, _ action: @escaping () throws -> Void) {
        events.insert((time, action), at: events.lastIndex { $0.time > time }.map { $0 + 1 } ?? 0)
    }

    func after(_ delay: ClosedRange<Int>, _ action: @escaping () throws -> Void) { at(now + pick(delay), action) }

    /// Returns once nothing is left to happen.
    func run() throws {
        defer { events = [] }
        while let event = events.popLast() {
            now = event.time
            try event.action()
        }
    }
}
