import AppKinetics
import CLinux
import FoundationEssentials
import Glibc
import KineticsSystem
import TestSupport

/// A provider or a consumer of the soak test, which steers it through its service.
@main
enum SoakApp {
    static let service: String = "com.example.test"
    static let topic: String = "com.example.news"

    static func main() async throws {
        let app: Application
        do { app = try await Application.authorize() } catch let error as AppKineticsError
            where error.code == .brokerUnavailable
        {
            // The broker that launched this process has been killed, and the next will launch another.
            exit(1)
        }
        let ledger = try SoakLedger(in: "\(Environment["APPKINETICS_HOME"] ?? ".")/../ledgers")
        let follower = Follower(app: app)
        let caller = Caller(app: app, follower: follower, ledger: ledger)
        try await app.provide(service) { request in
            switch request.method {
            case "work": return try await work(on: request, ledger: ledger)
            case "items": try await stream(to: request, as: app)
            case "listen": try await follower.listen()
            case "tally": return try Reply(encoding: follower.tally.value)
            case "start": try caller.start(request.params.decode())
            case "stop": return Reply(params: .integer(Int64(try await caller.stop())))
            case "gauge": return try Reply(encoding: [Files.list("/proc/self/fd").count, Int(mallinfo2().uordblks)])
            default: throw request.methodNotFound
            }
            return nil
        }
        try await app.waitUntilClosed()
    }

    private static func stream(to request: Request, as app: Application) async throws {
        for number in 0... {
            let job = Job(consumer: try request.params.decode(), item: number)
            let files = job.hasFile ? [try await app.files.attachment(named: "job", contents: job.file)] : []
            try await request.yield(job.params, attachments: files)
        }
    }

    private static func work(on request: Request, ledger: SoakLedger) async throws -> Reply {
        let job = Job(consumer: Int(request.params[0]?.integer ?? 0), call: Int(request.params[1]?.integer ?? 0))
        // Before the first suspension, so that the ledger has the order in which handlers began.
        try ledger.record(job.hasFile ? .handledWithFile : .handled, consumer: job.consumer, call: job.call)
        if try await !job.matches(request.params, request.attachments) {
            try ledger.record(.corrupted, consumer: job.consumer, call: job.call)
        }
        return Reply(params: request.params, attachments: request.attachments)
    }
}

/// One call or item, whose contents both sides can work out from its number.
struct Job {
    let consumer: Int
    let call: Int
    /// The periods are prime, so that every provider gets its share.
    let hasFile: Bool

    init(consumer: Int, call: Int) {
        self.consumer = consumer
        self.call = call
        hasFile = call.isMultiple(of: 101)
    }

    /// Items are many, and files must be rare enough among them for their channel to keep a lane.
    init(consumer: Int, item: Int) {
        self.consumer = consumer
        call = item
        hasFile = item.isMultiple(of: 2003)
    }

    private var isLong: Bool { call.isMultiple(of: 997) }

    var params: Value {
        [.integer(Int64(consumer)), .integer(Int64(call)), .bytes(contents(words: isLong ? 40_000 : call % 32))]
    }

    var file: Data { contents(words: call % 12_000) }

    func matches(_ received: Value, _ attachments: [Attachment]) async throws -> Bool {
        guard received == params, attachments.count == (hasFile ? 1 : 0) else { return false }
        guard let attachment = attachments.first else { return true }
        return try await attachment.data() == file
    }

    private func contents(words: Int) -> Data {
        (0..<words).map { ($0 + call << 8 + consumer) &* 0x2545_F491_4F6C_DD1D }.withUnsafeBytes { Data($0) }
    }
}
