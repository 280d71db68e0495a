/// A timer that can be set again and again without allocating.
///
/// The loop keeps it alive while it is set, so cancel it when its owner goes.
package final class Alarm {
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    package fileprivate(set) var deadline: Instant = .never
    fileprivate var position: Int?
    fileprivate let action: () -> Void
    private let queue: TimerQueue
    private unowned let scheduler: any Scheduler

    package init(on scheduler: any Scheduler, action: @escaping () -> Void) {
        self.scheduler = scheduler
        self.queue = scheduler.timers
        self.action = action
    }

    package var isSet: Bool { position != nil }

    package func set(at instant: Instant) {
        cancel()
        guard instant != .never else { return }
        deadline = instant
        queue.insert(self)
    }

    package func set(after delay: Duration) { set(at: scheduler.now + delay) }

    package func set(noLaterThan instant: Instant) {
        if instant < deadline { set(at: instant) }
    }

    package func cancel() { queue.remove(self) }
}

/// The alarms that are set, in a binary heap.
package final class TimerQueue {
    private let lock: RecursiveLock?
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    private var heap: [Alarm] = []

    /// A debug build checks that whoever sets or cancels an alarm holds `lock`.
    package init(guardedBy lock: RecursiveLock? = nil) {
        self.lock = lock
    }

    package var earliest: Instant { heap.first?.deadline ?? .never }

    package func fire(dueBy now: Instant) {
        while let next = heap.first, next.deadline <= now {
            remove(next)
            next.action()
        }
    }

    fileprivate func insert(_ timer: Alarm) {
        timer.position = heap.count
        heap.append(timer)
        restoreOrder(at: heap.count - 1)
    }

    fileprivate func remove(_ timer: Alarm) {
        lock?.assertIsHeld()
        guard let position = timer.position else { return }
        exchange(position, heap.count - 1)
        heap.removeLast()
        timer.position = nil
        timer.deadline = .never
        if position < heap.count { restoreOrder(at: position) }
    }

    private func restoreOrder(at start: Int) {
        var index = start
        while index > 0, heap[index].deadline < heap[(index - 1) / 2].deadline {
            exchange(index, (index - 1) / 2)
            index = (index - 1) / 2
        }
        while 2 * index + 1 < heap.count {
            var child = 2 * index + 1
            if child + 1 < heap.count, heap[child + 1].deadline < heap[child].deadline { child += 1 }
            guard heap[child].deadline < heap[index].deadline else { return }
            exchange(index, child)
            index = child
        }
    }

    private func exchange(_ first: Int, _ second: Int) {
        heap.swapAt(first, second)
        heap[first].position = first
        heap[second].position = second
    }
}
