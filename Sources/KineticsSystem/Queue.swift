/// First in, first out. It keeps its storage, so that a steady flow allocates nothing.
@frozen @usableFromInline
package struct Queue<Element> {
    @usableFromInline var slots: [Element?] = []
    @usableFromInline var head: Int = 0

    @inlinable package init() {}

    @inlinable package var count: Int { slots.count - head }
    @inlinable package var isEmpty: Bool { slots.count == head }
    @inlinable package var first: Element? { isEmpty ? nil : slots[head] }
    package var second: Element? { count > 1 ? slots[head + 1] : nil }
    package var elements: [Element] { slots[head...].compactMap { $0 } }

    @inlinable package mutating func append(_ element: Element) { slots.append(element) }

    @inlinable @discardableResult
    package mutating func popFirst() -> Element? {
        guard !isEmpty else { return nil }
        let element = slots[head].take()
        head += 1
        if head == slots.count || (head >= 64 && head * 2 >= slots.count) {
            slots.removeSubrange(..<head)
            head = 0
        }
        return element
    }

    package mutating func removeAll(where isUnwanted: (Element) -> Bool) {
        slots.removeAll { $0.map(isUnwanted) ?? true }
        head = 0
    }
}

extension Queue: Sendable where Element: Sendable {}
