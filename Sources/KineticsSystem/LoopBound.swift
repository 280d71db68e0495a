/// State that belongs to a loop, in a form that may pass between threads. It can be used only under that loop's lock.
package struct LoopBound<State>: @unchecked Sendable {
    package let loop: EventLoop
    private let state: State

    package init(_ state: State, on loop: EventLoop) {
        self.state = state
        self.loop = loop
    }

    /// For code that holds the loop's lock already. A debug build stops if it does not.
    @inline(__always) package var value: State {
        loop.assertIsLocked()
        return state
    }

    @inline(__always) package func withLock<Result>(_ body: (State) throws -> Result) rethrows -> Result {
        try loop.withLock { try body(state) }
    }

    /// Runs `body` soon on the loop's thread. Unlike `withLock`, it is safe in a cancellation handler.
    package func post(_ body: @escaping @Sendable (State) -> Void) {
        loop.post { withLock(body) }
    }
}
