import KineticsProtocol
import KineticsSystem

/// Shares the handlers that may run at a time among the apps that call.
///
/// A caller may start another handler while it runs fewer than there are slots free. So a lone caller gets half the
/// slots, a second one half of the rest, and callers whose handlers hang leave room for the next.
///
/// Streams have slots of their own. They may run for days, and must not keep out the call that would end them.
final class HandlerSlots: Sendable {
    enum Kind { case call, stream }

    private struct Caller {
        var running: Int = 0
        /// Requests that wait for a slot, by number.
        var waiting: [Int: Promise<Void>] = [:]
        /// Their numbers, oldest first. Those of cancelled requests are skipped when their turn comes.
        var order: Queue<Int> = Queue()
    }

    private struct Pool {
        var free: Int
        var lastNumber: Int = 0
        var callers: [String: Caller] = [:]

        var fullCallers: [String] { callers.filter { $0.value.running >= free }.map(\.key) }
    }

    private struct State {
        var calls: Pool = Pool(free: Limits.handlerSlots)
        var streams: Pool = Pool(free: Limits.streamHandlerSlots)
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
    func withSlot<Result>(_ kind: Kind, for caller: String, _ body: () async throws -> Result) async throws -> Result {
        let slot = Promise<Void>()
        let number = change(kind) { pool in
            pool.lastNumber += 1
            let number = pool.lastNumber
            pool.callers[caller, default: Caller()].waiting[number] = slot
            pool.callers[caller]?.order.append(number)
            return number
        }
        defer { change(kind) { Self.leave(number, of: caller, in: &$0) } }
        try await slot.value
        return try await body()
    }

    private func change<Result>(_ kind: Kind, _ body: (inout Pool) -> Result) -> Result {
        state.withLock { state in
            let pool: WritableKeyPath<State, Pool> = kind == .call ? \.calls : \.streams
            let result = body(&state[keyPath: pool])
            Self.admit(&state[keyPath: pool])
            let full = Set(state.calls.fullCallers + state.streams.fullCallers).sorted()
            let named = Array(full.prefix(Limits.fullCallersPerProcess))
            if named != state.reportedFull { changes.yield(named) }
            state.reportedFull = named
            return result
        }
    }

    private static func leave(_ number: Int, of name: String, in pool: inout Pool) {
        guard var caller = pool.callers.removeValue(forKey: name) else { return }
        // One that is still waiting was cancelled there, and took no slot.
        if caller.waiting.removeValue(forKey: number) == nil {
            caller.running -= 1
            pool.free += 1
        }
        if caller.order.count > 2 * caller.waiting.count {
            let waiting = caller.waiting
            caller.order.removeAll { waiting[$0] == nil }
        }
        if caller.running > 0 || !caller.waiting.isEmpty { pool.callers[name] = caller }
    }

    private static func admit(_ pool: inout Pool) {
        while let name = nextCaller(in: pool), let number = pool.callers[name]?.order.popFirst() {
            guard let slot = pool.callers[name]?.waiting.removeValue(forKey: number) else { continue }
            pool.callers[name]?.running += 1
            pool.free -= 1
            slot.succeed(())
        }
    }

    /// Of the callers that wait and have room, the one that runs the fewest, and then the one that has waited longest.
    private static func nextCaller(in pool: Pool) -> String? {
        func rank(_ caller: Caller) -> (Int, Int) { (caller.running, caller.order.first ?? .max) }
        let eligible = pool.callers.filter { !$0.value.waiting.isEmpty && $0.value.running < pool.free }
        return eligible.min { rank($0.value) < rank($1.value) }?.key
    }
}
