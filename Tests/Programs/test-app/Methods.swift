import AppKinetics
import FoundationEssentials
import Glibc
import KineticsProtocol
import KineticsSystem

/// What the test app does for each method.
struct Methods: Sendable {
    let app: Application
    private let streams: StreamMethods
    private let seen: Guarded<[Value]> = Guarded([])
    /// Further connections of the same app.
    private let twins: Guarded<[Application]> = Guarded([])
    private let gate: Guarded<(isOpen: Bool, waiting: [Promise<Void>])> = Guarded((false, []))

    init(app: Application) {
        self.app = app
        streams = StreamMethods(app: app)
    }

    func handle(_ request: Request) async throws -> Reply? {
        switch request.method {
        case "echo": return Reply(params: request.params, attachments: request.attachments)
        case "describe":
            return Reply(params: [
                "sender": .string(request.sender), "service": .string(request.service),
                "version": .string(request.version),
                "expectsReply": .bool(request.expectsReply), "hasDeadline": .bool(request.timeRemaining != nil),
                "pid": .integer(Int64(getpid())),
            ])
        case "fail": throw ServiceError(code: 7, message: "No luck.", userInfo: ["given": request.params])
        case "record":
            seen.withLock { $0.append(request.params) }
            return nil
        case "recorded": return Reply(params: .array(seen.value))
        case "wait": return try await wait(request)
        case "release":
            gate.withLock { gate in
                for waiter in gate.waiting { waiter.succeed(()) }
                gate = (true, [])
            }
            return nil
        case "exit": _exit(0)
        case "crash":
            print("last words")
            raise(SIGKILL)
            return nil
        case "close":
            Task { await app.close() }
            return nil
        case "descriptors": return Reply(params: .integer(Int64(try Files.list("/proc/self/fd").count)))
        case "read":
            var files: [Value] = []
            for attachment in request.attachments {
                files.append([.string(attachment.name), .bytes(try await attachment.data())])
            }
            return Reply(params: .array(files))
        case "keep":
            for attachment in request.attachments { try await app.files.keep(attachment, at: attachment.name) }
            return nil
        case "fetch": return Reply(attachments: [try await app.files.attachment(at: request.params.decode())])
        case "administer":
            var outcomes: [Value] = []
            for request: any ControlRequest in [
                FetchStatus(), StartMonitor(), IssueAccessKey(bundleID: app.bundleID, user: app.user), FetchKeyring(),
            ] {
                outcomes.append(.string(await outcome(of: request)))
            }
            return Reply(params: .array(outcomes))
        case "show":
            do { try await app.checkMayShow(screen: request.params.decode()) } catch {
                return Reply(params: .string("\(error)"))
            }
            return Reply(params: "shown")
        case "multiply":
            DescriptorLimit.current = .max
            for _ in 0..<(request.params.integer ?? 0) {
                let twin = try await Application.authorize()
                twins.withLock { $0.append(twin) }
            }
            return nil
        case "callFromEach":
            for twin in twins.value {
                try await twin.call(request.params.decode(), service: request.service, method: "echo")
            }
            return Reply(params: .integer(Int64(twins.value.count)))
        case "forward": return try await forward(request)
        default: return try await streams.handle(request)
        }
    }

    private func outcome(of request: some ControlRequest) async -> String {
        do {
            try await app.session.broker.request(request)
            return "done"
        } catch {
            return AppKineticsError(wrapping: error).code.name
        }
    }

    /// Records the request, and answers once "release" has been called.
    private func wait(_ request: Request) async throws -> Reply {
        let released = Promise<Void>()
        seen.withLock { $0.append(request.params) }
        gate.withLock { $0.isOpen ? released.succeed(()) : $0.waiting.append(released) }
        report("started \(request.params)")
        do {
            try await released.value
        } catch {
            report("cancelled \(request.params)")
            throw error
        }
        return Reply(params: request.params, attachments: request.attachments)
    }

    /// Calls another app from inside the handler.
    private func forward(_ request: Request) async throws -> Reply {
        struct Order: Decodable {
            let to: String
            let method: String
            let params: Value?
            let storedFile: String?
        }
        let order: Order = try request.params.decode()
        var attachments = request.attachments
        if let path = order.storedFile { attachments.append(try await app.files.attachment(at: path)) }
        return try await app.call(
            order.to, service: request.service, method: order.method, params: order.params ?? .null,
            attachments: attachments, timeout: nil)
    }
}
