import AppKinetics
import Glibc
import KineticsSystem
import TestSupport

/// Keeps calls in flight and a stream open from `start` until `stop`, and writes down how each one ended.
final class Caller: Sendable {
    private static let callsInFlight: Int = 16

    private let app: Application
    private let follower: Follower
    private let ledger: SoakLedger
    private let calls: Guarded<Int> = Guarded(0)
    private let lanes: Guarded<[Task<Void, any Error>]?> = Guarded(nil)

    init(app: Application, follower: Follower, ledger: SoakLedger) {
        self.app = app
        self.follower = follower
        self.ledger = ledger
    }

    func start(_ order: SoakOrder) throws {
        let progress = try Files.open(order.progressPipe, O_WRONLY)
        lanes.withLock { lanes in
            lanes = (0..<Self.callsInFlight).map { _ in
                // All on one thread, so that calls are made in the order of their numbers.
                Task(executorPreference: app.executor) {
                    while self.lanes.value != nil { try await self.callNext(order, progress: progress) }
                }
            }
            // Its calls keep the stream to the pace of the others, so that it runs for as long as they do.
            let following = Task(executorPreference: app.executor) {
                try await self.follower.follow(order) {
                    try await self.callNext(order, progress: progress)
                    return self.lanes.value != nil
                }
            }
            lanes?.append(following)
        }
    }

    /// Returns how many calls there have been, once all have ended.
    func stop() async throws -> Int {
        for lane in lanes.withLock({ $0.take() }) ?? [] { try await lane.value }
        return calls.value
    }

    private func callNext(_ order: SoakOrder, progress: Descriptor) async throws {
        let job = Job(consumer: order.consumer, call: calls.value)
        calls.withLock { $0 += 1 }
        let files = job.hasFile ? [try await app.files.attachment(named: "job", contents: job.file)] : []
        let fact: SoakLedger.Fact
        do {
            let reply = try await app.call(
                order.providers[job.call % order.providers.count], service: SoakApp.service, method: "work",
                params: job.params, attachments: files, timeout: .seconds(60))
            fact = try await job.matches(reply.params, reply.attachments) ? .answered : .corrupted
        } catch let error as AppKineticsError {
            let facts: [Delivery: SoakLedger.Fact] = [.no: .failedUndelivered, .yes: .failedDelivered]
            fact = error.code == .timedOut ? .hung : facts[error.delivered] ?? .failedInDoubt
        }
        try ledger.record(fact, consumer: job.consumer, call: job.call)
        if (job.call + 1).isMultiple(of: SoakOrder.callsPerReport) { try progress.write("\n") }
    }
}
