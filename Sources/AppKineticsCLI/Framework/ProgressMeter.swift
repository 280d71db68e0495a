import KineticsSystem

/// One line on the terminal that follows a long transfer. A short one, or one without a terminal, shows nothing.
final class ProgressMeter: Sendable {
    private struct State {
        /// When the line is next written.
        var due: Instant
        var isShown: Bool = false
    }

    private let label: String
    private let total: Int
    private let state: Guarded<State>

    init(_ name: String, total: Int) {
        label = String(name.printable.prefix(40))
        self.total = total
        state = Guarded(State(due: Descriptor.standardError.isTerminal ? .now + .milliseconds(400) : .never))
    }

    func update(_ done: Int) {
        state.withLock { state in
            guard Instant.now >= state.due else { return }
            state = State(due: .now + .milliseconds(100), isShown: true)
            let share = total > 0 ? " of \(total.byteSize) (\(min(100, done * 100 / total))%)" : ""
            try? Descriptor.standardError.write("\r\u{1B}[K\(label): \(done.byteSize)\(share)")
        }
    }

    func finish() {
        if state.value.isShown { try? Descriptor.standardError.write("\r\u{1B}[K") }
    }
}
