extension Sequence {
    /// The first element for each key, in order.
    package func withoutRepeats<Key: Hashable>(of key: (Element) -> Key) -> [Element] {
        var seen: Set<Key> = []
        return filter { seen.insert(key($0)).inserted }
    }

    package func withoutRepeats() -> [Element] where Element: Hashable { withoutRepeats { $0 } }
}
