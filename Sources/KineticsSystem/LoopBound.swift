/// State that belongs to a loop, in a form that may pass between threads. It can be used only under that loop's lock,
/// which is why it can be `@unchecked Sendable`.
///
/// Every call passes through it, so it is inlinable. Another module could not specialize it otherwise.
@usableFromInline
package struct LoopBound<State>: @unchecked Sendable {
    @usableFromInline package let loop: EventLoop
    @usableFromInline let state: State

    @inlinable package init(_ state: State, on loop: EventLoop) {
        self.state = state
        self.loop = loop
    }

    /// For code that holds the loop's lock already. A debug build stops if it does not.
    @inlinable package var value: State {
        loop.assertIsLocked()
        return state
    }

    @inlinable package func withLock<Result>(_ body: (State) throws -> Result) rethrows -> Result {
        try loop.withLock { try body(state) }
    }

    /// Runs `body` soon on the loop's thread. Unlike `withLock`, it is safe in a cancellation handler.
    package func post(_ body: @escaping @Sendable (State) -> Void) {
        loop.post { withLock(body) }
    }
}
