import KineticsChannel
import KineticsSystem
import TestSupport

/// Runs events and alarms in the order of their times, which never really pass. All chance comes from here.
final class VirtualTime: Scheduler {
    private struct Event {
        let time: Instant
        let action: () throws -> Void
    }

    private(set) var now: Instant = Instant(nanoseconds: 0)
    let timers: TimerQueue = TimerQueue()
    private var generator: SeededGenerator
    /// Latest first.
    private var events: [Event] = []
    private var flushes: [any Flushable] = []
    private var failure: (any Error)?

    init(seed: UInt64) { generator = SeededGenerator(state: seed) }

    func pick(_ range: ClosedRange<Int>) -> Int { Int.random(in: range, using: &generator) }

    func oneIn(_ count: Int) -> Bool { pick(1...count) == 1 }

    /// Events with the same time run in the order in which they were added.
    func at(_ time: Instant, _ action: @escaping () throws -> Void) {
        let position = events.lastIndex { $0.time > time }.map { $0 + 1 } ?? 0
        events.insert(Event(time: time, action: action), at: position)
    }

    func after(_ microseconds: ClosedRange<Int>, _ action: @escaping () throws -> Void) {
        at(now + .microseconds(pick(microseconds)), action)
    }

    func deferFlush(_ target: any Flushable) { flushes.append(target) }

    /// For a check in code that cannot throw. `run` throws its error when the turn ends.
    func check(_ body: () throws -> Void) {
        do {
            try body()
        } catch {
            failure = failure ?? error
        }
    }

    /// Returns once nothing is left to happen up to `limit`.
    func run(until limit: Instant = .never) throws {
        while true {
            while !flushes.isEmpty { flushes.removeFirst().flush() }
            if let failure { throw failure }
            let next = min(events.last?.time ?? .never, timers.earliest)
            guard next != .never, next <= limit else { break }
            now = max(now, next)
            if timers.earliest == next {
                timers.fire(dueBy: now)
            } else {
                try events.removeLast().action()
            }
        }
        if limit != .never { now = limit }
    }

    /// Lets go of all that the remaining events hold.
    func stop() {
        flushes = []
        // They go one at a time, since dropping one may drop a lease, which adds another.
        while let event = events.popLast() { withExtendedLifetime(event) {} }
    }

    /// A budget whose room comes back a little after each lease is dropped.
    func makeDescriptorBudget() -> DescriptorBudget {
        DescriptorBudget { [unowned self] budget, requester in
            // A simulation has only one thread.
            nonisolated(unsafe) let release = { [weak self] in
                guard let self else { return }
                after(1...3000) { budget.release(for: requester) }
            }
            return DescriptorLease { release() }
        }
    }
}
