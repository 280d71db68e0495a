import CLinux
import Glibc

/// A timer that can be set again and again without allocating. Use it under the loop's lock.
///
/// The loop keeps it alive while it is set, so cancel it when its owner goes.
package final class Alarm {
    @exclusivity(unchecked) package fileprivate(set) var deadline: Instant = .never
    fileprivate var position: Int?
    fileprivate let action: () -> Void
    private let queue: TimerQueue

    package init(on loop: EventLoop, action: @escaping () -> Void) {
        self.queue = loop.timers
        self.action = action
    }

    package var isSet: Bool { position != nil }

    package func set(at instant: Instant) {
        cancel()
        guard instant != .never else { return }
        deadline = instant
        queue.insert(self)
    }

    package func set(after delay: Duration) { set(at: .now + delay) }

    package func set(noLaterThan instant: Instant) {
        if instant < deadline { set(at: instant) }
    }

    package func cancel() { queue.remove(self) }
}

/// A binary heap behind one timerfd, which is set only when a turn ends with another earliest deadline than before.
final class TimerQueue {
    let alarm: Descriptor
    private var heap: [Alarm] = []
    private var armedFor: Instant? = .never
    private var hasChanged: Bool = false

    init() throws {
        let number = try systemCall("make a timer") {
            timerfd_create(CLOCK_MONOTONIC, Int32(TFD_CLOEXEC | TFD_NONBLOCK))
        }
        alarm = Descriptor(number, name: "timerfd")
    }

    func fireDue() {
        let now = Instant.now
        while let next = heap.first, next.deadline <= now {
            remove(next)
            next.action()
        }
        // It has gone off, and stays readable until it is set again.
        (armedFor, hasChanged) = (nil, true)
    }

    func settle() {
        guard hasChanged else { return }
        hasChanged = false
        guard case let earliest = heap.first?.deadline ?? .never, earliest != armedFor else { return }
        armedFor = earliest
        alarm.armTimer(at: earliest == .never ? nil : earliest.nanoseconds)
    }

    fileprivate func insert(_ timer: Alarm) {
        timer.position = heap.count
        heap.append(timer)
        restoreOrder(at: heap.count - 1)
        hasChanged = true
    }

    fileprivate func remove(_ timer: Alarm) {
        guard let position = timer.position else { return }
        exchange(position, heap.count - 1)
        heap.removeLast()
        hasChanged = true
        (timer.position, timer.deadline) = (nil, .never)
        if position < heap.count { restoreOrder(at: position) }
    }

    private func restoreOrder(at start: Int) {
        var index = start
        while index > 0, heap[index].deadline < heap[(index - 1) / 2].deadline {
            exchange(index, (index - 1) / 2)
            index = (index - 1) / 2
        }
        while case var child = 2 * index + 1, child < heap.count {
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
