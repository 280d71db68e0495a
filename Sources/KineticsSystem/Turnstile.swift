import KineticsModel

/// Lets one task through at a time, in the order of arrival. A task that waits here holds no thread, and can be
/// cancelled.
package final class Turnstile: Sendable {
    private struct State {
        var nextNumber: Int = 0
        /// The number whose turn it is. It equals `nextNumber` while nobody is inside.
        var admitted: Int = 0
        var waiting: [Int: Promise<Void>] = [:]

        /// Returns the task to wake, if the one that leaves had the turn.
        mutating func leave(_ number: Int) -> Promise<Void>? {
            waiting[number] = nil
            guard number == admitted else { return nil }
            repeat {
                admitted += 1
            } while admitted < nextNumber && waiting[admitted] == nil
            return waiting[admitted]
        }
    }

    private let state: Guarded<State> = Guarded(State())

    package init() {}

    package var isEmpty: Bool { state.withLock { $0.admitted == $0.nextNumber } }

    package func pass<Result>(_ body: () async throws -> Result) async throws -> Result {
        var turn: Promise<Void>?
        let number = state.withLock { state in
            let number = state.nextNumber
            state.nextNumber += 1
            if number != state.admitted {
                turn = Promise()
                state.waiting[number] = turn
            }
            return number
        }
        defer { state.withLock { $0.leave(number) }?.succeed(()) }
        try await turn?.value
        return try await body()
    }
}
