import AppKinetics
import KineticsBridge
import KineticsSystem

/// A subscription that `serve` holds.
///
/// A `next` that is cancelled still gives the events that have come, and fails only if there are none. So once the feed
/// is stopped, each is cancelled as it starts, and the first to fail is the end.
final class ServedFeed: EventFeed {
    private struct State {
        var lastID: Int?
        var isStopped: Bool = false
    }

    private let sequence: Value
    private let client: RPCClient
    private let state: Guarded<State> = Guarded(State())

    init(reading sequence: Value, through client: RPCClient) {
        self.sequence = sequence
        self.client = client
    }

    func read(_ body: (TopicEvent<Value>, Bool) async throws -> Void) async throws {
        while let items = try await nextItems() {
            for (place, item) in items.enumerated() { try await body(Self.event(in: item), place + 1 < items.count) }
        }
    }

    func stop() async { change { $0.isStopped = true } }

    private func nextItems() async throws -> [Value]? {
        do {
            let batch = try await client.run("next", sequence, onStart: { id in change { $0.lastID = id } })
            return batch["done"] == true ? nil : batch["items"]?.array
        } catch let error as AppKineticsError where error.code == .cancelled && state.value.isStopped {
            return nil
        }
    }

    private func change(_ body: (inout State) -> Void) {
        let changed = state.withLock { state in
            body(&state)
            return state
        }
        if changed.isStopped, let id = changed.lastID { client.cancel(id) }
    }

    private static func event(in item: Value) -> TopicEvent<Value> {
        if let count = item["dropped"]?.integer { return .dropped(count: Int(count)) }
        return .published(sender: item["sender"]?.string ?? "", params: item["params"] ?? .null)
    }
}
