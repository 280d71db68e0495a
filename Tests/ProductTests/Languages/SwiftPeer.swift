import AppKinetics
import Foundation
import KineticsSystem

/// The peer of the conformance suite in Swift. Tests/Programs/Peers/README.md says what a peer does.
final class SwiftPeer: Sendable {
    static let drive: String = "com.example.drive"
    private static let topic: String = "com.example.news"

    private let app: Application
    private let counters: Guarded<[String: Int64]> = Guarded(["added": 0, "held": 0, "cancelled": 0])
    private let holds: Guarded<[Promise<Void>]> = Guarded([])

    init(as app: Application) async throws {
        self.app = app
        try await app.provide(testService) { try await self.provide($0) }
        try await app.provide(Self.drive) { Reply(params: .dictionary(try await self.consume($0.method, $0.params))) }
    }

    private func provide(_ request: Request) async throws -> Reply? {
        if request.isStream { try await count(request) }
        switch request.method {
        case "echo": return Reply(params: request.params, attachments: request.attachments)
        case "sender": return Reply(params: .string(request.sender))
        case "fail", "break": throw ServiceError(code: 7, message: "No luck.", userInfo: ["why": request.params])
        case "store":
            try await app.files.keep(request.attachments[0], at: "kept.bin")
            return Reply(attachments: [try await app.files.attachment(at: "kept.bin")])
        case "count": return Reply(params: "done")
        case "add": return Reply(params: .integer(increase("added")))
        case "state": return Reply(params: .dictionary(counters.value.mapValues(Value.integer)))
        case "halves":
            try await hold()
            try await count(request)
        case "progress": request.reportProgress(0.5, "half")
        case "hold": try await hold()
        case "release": for hold in holds.withLock({ exchange(&$0, with: []) }) { hold.succeed(()) }
        case "publish": try await app.publish(Self.topic, params: request.params)
        default: throw request.methodNotFound
        }
        return nil
    }

    @discardableResult
    private func increase(_ counter: String) -> Int64 {
        counters.withLock { counters in
            counters[counter, default: 0] += 1
            return counters[counter, default: 0]
        }
    }

    private func count(_ request: Request) async throws {
        for number in 0..<(request.params.integer ?? 0) { try await request.yield(.integer(number)) }
    }

    private func hold() async throws {
        let released = Promise<Void>()
        holds.withLock { $0.append(released) }
        increase("held")
        do {
            try await released.value
        } catch {
            increase("cancelled")
            throw error
        }
    }

    private func consume(_ action: String, _ order: Value) async throws -> [String: Value] {
        let to = order["to"]?.string ?? ""
        let method = order["method"]?.string ?? ""
        let params = order["params"] ?? .null
        switch action {
        case "call": return await call(to, method, order)
        case "send":
            try await app.send(to, service: testService, method: method, params: params)
            return [:]
        case "stream":
            return try await read(
                app.stream(to, service: testService, method: method, params: params), taking: order["take"])
        default:
            let events = try await app.subscribe(Self.topic)
            _ = await call(to, method, order)
            for try await case .published(let sender, let params) in events {
                return ["sender": .string(sender), "params": params]
            }
            return [:]
        }
    }

    private func call(_ to: String, _ method: String, _ order: Value) async -> [String: Value] {
        do {
            var attachments: [Attachment] = []
            if let data = order["attach"]?.bytes {
                attachments = [try await app.files.attachment(named: "note.txt", contents: data)]
            }
            let progress = Guarded(Value.null)
            let reply = try await app.call(
                to, service: testService, method: method, params: order["params"] ?? .null, attachments: attachments,
                timeout: order["timeout"]?.double.map { .seconds($0) }
            ) { note in progress.withLock { $0 = [.double(note.fraction), .string(note.message)] } }
            var files: [Value] = []
            for file in reply.attachments { files.append([.string(file.name), .bytes(try await file.data())]) }
            return ["params": reply.params, "files": .array(files), "progress": progress.value]
        } catch {
            return ["error": Self.describe(error)]
        }
    }

    private func read(_ stream: ReplyStream, taking limit: Value?) async -> [String: Value] {
        var items: [Value] = []
        do {
            for try await item in stream {
                items.append(item.params)
                if limit == .integer(Int64(items.count)) { return ["items": .array(items)] }
            }
            return ["items": .array(items), "reply": stream.reply?.params ?? .null]
        } catch {
            return ["items": .array(items), "error": Self.describe(error)]
        }
    }

    private static func describe(_ error: any Error) -> Value {
        if let error = error as? ServiceError {
            return [
                "name": "serviceError", "code": .integer(Int64(error.code)), "message": .string(error.message),
                "delivered": "yes", "userInfo": .dictionary(error.userInfo),
            ]
        }
        let error = AppKineticsError(wrapping: error)
        return [
            "name": .string(error.code.name), "code": .integer(Int64(error.code.rawValue)),
            "message": .string(error.message),
            "delivered": .string(error.delivered.rawValue), "userInfo": .null,
        ]
    }
}
