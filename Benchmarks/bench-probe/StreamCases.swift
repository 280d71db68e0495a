import AppKinetics
import FoundationEssentials
import KineticsSystem

/// Items and events of 64 bytes, which peerbench measures as signals. Each reader is an ordinary task.
struct StreamCases {
    static let item: Value = .bytes(Data(repeating: 120, count: 64))
    private static let topic: String = "com.example.bench-news"
    private static let burst: Int = 256

    private let app: Application
    private let span: Duration

    init(_ app: Application, seconds: Double) {
        self.app = app
        span = .seconds(seconds)
    }

    func items() async throws -> Figures {
        var items = try await app.stream(Probe.provider, service: Probe.service, method: "items").makeAsyncIterator()
        let rate = try await rate(of: Self.burst) {
            for _ in 0..<Self.burst { try Self.check(await items.next(isolation: nil)?.params) }
        }
        return ["items_per_s": rate]
    }

    func events(subscribers: Int) async throws -> Figures {
        var figures: Figures = [:]
        for (name, count) in [("events_flowing_per_s", Self.burst), ("events_confirmed_per_s", 1)] {
            let events = Array(repeating: Self.item, count: count)
            figures[name] = try await rate(of: count) {
                guard try await app.publish(Self.topic, contentsOf: events).delivered == subscribers else {
                    throw AppKineticsError(.timedOut, "A subscriber was given up on.")
                }
            }
        }
        return figures
    }

    /// Reads events until its input ends, and fails if any was dropped.
    static func subscribe(as app: Application) async throws {
        let events = try await app.subscribe(topic)
        let reader = Task {
            for try await event in events {
                guard case .published(_, let params) = event else {
                    throw AppKineticsError(.limitExceeded, "Events were dropped.")
                }
                try check(params)
            }
        }
        try Probe.report([:])
        _ = try await Workers.run { _ in try Descriptor.standardInput.readToEnd(limit: 1) }
        await app.close()
        try await reader.value
        try Probe.report([:])
    }

    private static func check(_ params: Value?) throws {
        guard params?.bytes?.count == 64 else { throw AppKineticsError(.damaged, "An item is not what was sent.") }
    }

    private func rate(of count: Int, by operation: () async throws -> Void) async throws -> Double {
        _ = try await Stopwatch.samples(for: span / 10, operation)
        let times = try await Stopwatch.samples(for: span, operation)
        return Double(times.count * count) * 1e6 / times.reduce(0, +)
    }
}
