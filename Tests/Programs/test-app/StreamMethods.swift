import AppKinetics
import FoundationEssentials
import KineticsProtocol
import KineticsSystem

/// What the test app does with streams and topics.
struct StreamMethods: Sendable {
    private struct Count: Decodable {
        /// Nil for no end.
        let count: Int64?
        /// Each item is its number, with so many bytes beside it if this is given.
        let size: Int?
        /// Each so many items, one has a file that holds its number.
        let filesEvery: Int64?
        /// What happens after the last item: "fail", "overflow", "wait" or a reply.
        let then: Value?
    }

    let app: Application
    private let yielded: Guarded<Int64> = Guarded(0)

    init(app: Application) { self.app = app }

    func handle(_ request: Request) async throws -> Reply? {
        switch request.method {
        case "count", "recount":
            do {
                return try await count(request)
            } catch {
                report("stream ended: \(AppKineticsError(wrapping: error).code)")
                throw error
            }
        case "yielded": return Reply(params: .integer(yielded.value))
        case "progress":
            for note in request.params.array ?? [] {
                request.reportProgress(note[0]?.double ?? 0, note[1]?.string ?? "")
            }
            return Reply(params: "done")
        case "publish":
            let outcome = try await app.publish(request.params[0]?.string ?? "", params: request.params[1] ?? .null)
            return Reply(params: [.integer(Int64(outcome.delivered)), .integer(Int64(outcome.givenUp))])
        case "events":
            let events = try await app.subscribe(request.params.decode())
            try await request.yield("subscribed")
            for try await event in events { try await request.yield(Self.describe(event)) }
            return nil
        default: throw request.methodNotFound
        }
    }

    private static func describe(_ event: TopicEvent<Value>) -> Value {
        switch event {
        case .published(let sender, let params): ["sender": .string(sender), "params": params]
        case .dropped(let count): ["dropped": .integer(Int64(count))]
        }
    }

    private func count(_ request: Request) async throws -> Reply? {
        let order: Count = try request.params.decode()
        let padding = order.size.map { Value.bytes(Data(count: $0)) }
        for number in 0..<(order.count ?? .max) {
            var files: [Attachment] = []
            if let period = order.filesEvery, number.isMultiple(of: period) {
                files = [try await app.files.attachment(named: "n", contents: Data("\(number)".utf8))]
            }
            try await request.yield(padding.map { [.integer(number), $0] } ?? .integer(number), attachments: files)
            yielded.withLock { $0 += 1 }
        }
        switch order.then {
        case "fail": throw ServiceError(code: 7, message: "No luck.")
        case "overflow": try await request.yield([1, .bytes(Data(count: Limits.parameterBytes))])
        case "wait":
            request.reportProgress(0.5, "Waiting")
            try await Promise<Void>().value
        default: break
        }
        return order.then.map { Reply(params: $0) }
    }
}
