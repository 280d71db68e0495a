import KineticsSystem

/// One line on the terminal that follows a long transfer. A short one, or one without a terminal, shows nothing.
final class ProgressMeter: Sendable {
    private let label: String
    private let total: Int
    private let state: Guarded<(due: Instant, isShown: Bool)>

    init(_ name: String, total: Int) {
        (label, self.total) = (String(name.printable.prefix(40)), total)
        state = Guarded((Descriptor.standardError.isTerminal ? .now + .milliseconds(400) : .never, false))
    }

    func update(_ done: Int) {
        state.withLock { state in
            guard Instant.now >= state.due else { return }
            state = (.now + .milliseconds(100), true)
            let share = total > 0 ? " of \(total.byteSize) (\(min(100, done * 100 / total))%)" : ""
            try? Descriptor.standardError.write("\r\u{1B}[K\(label): \(done.byteSize)\(share)")
        }
    }

    func finish() {
        if state.value.isShown { try? Descriptor.standardError.write("\r\u{1B}[K") }
    }
}
