import AppKinetics
import KineticsCatalog
import KineticsSystem

/// The requests and events that a JSON-RPC client has yet to answer, by the IDs that it knows them by.
final class OpenRequests: Sendable {
    private struct State {
        var entries: [Int: OpenRequest] = [:]
        var lastID: Int = 0
        var endReason: AppKineticsError?
    }

    private let client: RPCOutput
    private let state: Guarded<State> = Guarded(State())

    init(client: RPCOutput) { self.client = client }

    /// A request handler. The request's attachments are the client's until it has answered.
    func handle(_ request: Request, through bridge: Bridge) async throws -> Reply? {
        let description = bridge.handles.describe(request)
        defer { bridge.handles.release(namedIn: description) }
        return try await ask("request", description, about: request)
    }

    /// No more answers will come. What the client has said so far is still carried out.
    func end(because reason: AppKineticsError) {
        let open = state.withLock { state in
            state.endReason = state.endReason ?? reason
            return Array(state.entries.values)
        }
        for request in open { request.answer(with: .failure(reason)) }
    }

    /// Returns false where no request ever had that ID. An answer to one that was cancelled is dropped.
    func answer(_ id: Int, with outcome: Result<Value, any Error>, through bridge: Bridge) -> Bool {
        guard let open = try? find(id) else { return state.withLock { id > 0 && id <= $0.lastID } }
        // Nobody reads the result of an event, so any will do.
        let wanted = open.request == nil ? outcome.map { _ in Value.null } : outcome
        open.answer(with: wanted.flatMap { result in Result { try bridge.contents.content(ofAnswer: result) } })
        return true
    }

    func find(_ id: Int) throws -> OpenRequest {
        guard let request = state.withLock({ $0.entries[id] }) else { throw OpenRequest.gone }
        return request
    }

    @discardableResult
    func ask(_ method: String, _ arguments: Value, about request: Request?) async throws -> Reply? {
        let open = OpenRequest(request)
        let id = try state.withLock { state in
            if let reason = state.endReason { throw reason }
            state.lastID += 1
            state.entries[state.lastID] = open
            return state.lastID
        }
        defer { state.withLock { $0.entries[id] = nil } }
        try await client.ask(method, arguments, id: id)
        return try await open.outcome { client.cancel(id: id) }
    }
}
