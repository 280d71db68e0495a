import KineticsProtocol
import KineticsSystem

/// Shares the handlers that may run at a time among the apps that call.
///
/// A caller may start another handler while it runs fewer than there are slots free. So a lone caller gets half the
/// slots, a second one half of the rest, and callers whose handlers hang leave room for the next.
final class HandlerSlots: Sendable {
    private struct Caller {
        var running: Int = 0
        /// Requests that wait for a slot, by number.
        var waiting: [Int: Promise<Void>] = [:]
        /// Their numbers, oldest first. Those of cancelled requests are skipped when their turn comes.
        var order: Queue<Int> = Queue()
    }

    private struct State {
        var free: Int = Limits.handlerSlots
        var lastNumber: Int = 0
        var callers: [String: Caller] = [:]
        var reportedFull: [String] = []
    }

    /// The callers that could not start another handler, each time that changes. Only the latest list is kept.
    let fullCallers: AsyncStream<[String]>
    private let changes: AsyncStream<[String]>.Continuation
    private let state: Guarded<State> = Guarded(State())

    init() {
        let pair = AsyncStream.makeStream(of: [String].self, bufferingPolicy: .bufferingNewest(1))
        fullCallers = pair.stream
        changes = pair.continuation
    }

    /// Waits for a slot, and holds it while `body` runs. One caller's requests start in the order of their arrival.
    func withSlot<Result>(for caller: String, _ body: () async throws -> Result) async throws -> Result {
        let slot = Promise<Void>()
        let number = change { state in
            state.lastNumber += 1
            let number = state.lastNumber
            state.callers[caller, default: Caller()].waiting[number] = slot
            state.callers[caller]?.order.append(number)
            return number
        }
        defer { change { Self.leave(number, of: caller, in: &$0) } }
        try await slot.value
        return try await body()
    }

    private func change<Result>(_ body: (inout State) -> Result) -> Result {
        state.withLock { state in
            let result = body(&state)
            Self.admit(&state)
            let full = state.callers.filter { $0.value.running >= state.free }.keys.sorted()
            let named = Array(full.prefix(Limits.fullCallersPerProcess))
            if named != state.reportedFull { changes.yield(named) }
            state.reportedFull = named
            return result
        }
    }

    private static func leave(_ number: Int, of name: String, in state: inout State) {
        guard var caller = state.callers.removeValue(forKey: name) else { return }
        // One that is still waiting was cancelled there, and took no slot.
        if caller.waiting.removeValue(forKey: number) == nil {
            caller.running -= 1
            state.free += 1
        }
        if caller.order.count > 2 * caller.waiting.count {
            let waiting = caller.waiting
            caller.order.removeAll { waiting[$0] == nil }
        }
        if caller.running > 0 || !caller.waiting.isEmpty { state.callers[name] = caller }
    }

    private static func admit(_ state: inout State) {
        while let name = nextCaller(in: state), let number = state.callers[name]?.order.popFirst() {
            guard let slot = state.callers[name]?.waiting.removeValue(forKey: number) else { continue }
            state.callers[name]?.running += 1
            state.free -= 1
            slot.succeed(())
        }
    }

    /// Of the callers that wait and have room, the one that runs the fewest, and then the one that has waited longest.
    private static func nextCaller(in state: State) -> String? {
        func rank(_ caller: Caller) -> (Int, Int) { (caller.running, caller.order.first ?? .max) }
        let eligible = state.callers.filter { !$0.value.waiting.isEmpty && $0.value.running < state.free }
        return eligible.min { rank($0.value) < rank($1.value) }?.key
    }
}
