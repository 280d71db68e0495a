/// First in, first out, in a ring. It keeps its storage, so that a steady flow allocates nothing.
@frozen @usableFromInline
package struct Queue<Element> {
    /// The count is a power of two, so that a mask can wrap an index around.
    @usableFromInline var slots: [Element?] = []
    @usableFromInline var head: Int = 0
    @usableFromInline var used: Int = 0

    @inlinable package init() {}

    @inlinable package var count: Int { used }
    @inlinable package var isEmpty: Bool { used == 0 }
    @inlinable package var first: Element? { isEmpty ? nil : slots[head] }
    package var second: Element? { used > 1 ? slots[slot(1)] : nil }
    @inlinable package var elements: [Element] { (0..<used).compactMap { slots[slot($0)] } }

    @inlinable package mutating func append(_ element: consuming Element) {
        if used == slots.count {
            slots = (0..<used).map { slots[slot($0)] } + Array(repeating: nil, count: max(1, used))
            head = 0
        }
        slots[slot(used)] = element
        used += 1
    }

    @inlinable @discardableResult
    package mutating func popFirst() -> Element? {
        guard !isEmpty else { return nil }
        let element = slots[head].take()
        head = slot(1)
        used = used - 1
        // Storage that grew in a burst is freed once the queue is empty.
        if isEmpty, slots.count > 256 { self = Queue() }
        return element
    }

    package mutating func removeAll(where isUnwanted: (Element) -> Bool) {
        let kept = elements.filter { !isUnwanted($0) }
        self = Queue()
        for element in kept { append(element) }
    }

    @inlinable func slot(_ position: Int) -> Int { (head + position) & (slots.count - 1) }
}

extension Queue: Sendable where Element: Sendable {}
