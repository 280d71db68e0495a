import AppKinetics
import FoundationEssentials
import Glibc
import KineticsSystem

/// The echoes that peerbench also measures.
struct CallCases {
    private static let callsInFlight: Int = 64

    private let app: Application
    private let span: Duration

    init(_ app: Application, seconds: Double) {
        self.app = app
        span = .seconds(seconds)
    }

    func roundTrip(size: Int) async throws -> Figures {
        try await withTaskExecutorPreference(app.executor) { try await latency("rtt", size: size) }
    }

    func window() async throws -> Figures {
        ["window64_per_s": try await withTaskExecutorPreference(app.executor) { try await throughput() }]
    }

    func taskRoundTrip(size: Int) async throws -> Figures { try await latency("rtt", size: size) }

    func all(broker: Int32, provider: Int32) async throws -> Figures {
        let clocks = try [broker, provider, getpid()].map { pid in
            var clock = clockid_t()
            guard clock_getcpuclockid(pid, &clock) == 0 else { throw AppKineticsError(errno: ESRCH, "time \(pid)") }
            return clock
        }
        let parts = try await withTaskExecutorPreference(app.executor) {
            [
                try await latency("rtt_64b", size: 64, clocks: clocks),
                try await latency("rtt_64k", size: 64 << 10),
                try await latency("rtt_1m", size: 1 << 20),
                try await window(),
            ]
        }
        var figures = try await latency("rtt_64b_task", size: 64, clocks: clocks)
        for part in parts { figures.merge(part) { _, new in new } }
        return figures
    }

    /// `clocks` count the CPU time of all the processes that take part, the broker's first.
    private func latency(_ name: String, size: Int, clocks: [clockid_t] = []) async throws -> Figures {
        let params = Value.bytes(Data(repeating: 120, count: size))
        _ = try await Stopwatch.samples(for: span / 10) { try await echo(params, size: size) }
        let before = clocks.map(readClock)
        let times = try await Stopwatch.samples(for: span) { try await echo(params, size: size) }
        let spent = zip(clocks, before).map { Double(readClock($0) - $1) / 1000 / Double(times.count) }
        var figures = ["\(name)_p50_us": times.median, "\(name)_p99_us": times.percentile(99)]
        if let broker = spent.first {
            figures["\(name)_broker_cpu_us"] = broker
            figures["\(name)_total_cpu_us"] = spent.reduce(0, +)
        }
        return figures
    }

    private func throughput() async throws -> Double {
        let params = Value.bytes(Data(repeating: 120, count: 64))
        let end = Instant.now + span
        var calls = 0
        let elapsed = try await Stopwatch.time {
            calls = try await withThrowingTaskGroup(of: Int.self) { callers in
                for _ in 0..<Self.callsInFlight {
                    callers.addTask {
                        var count = 0
                        while Instant.now < end {
                            try await echo(params, size: 64)
                            count += 1
                        }
                        return count
                    }
                }
                return try await callers.reduce(0, +)
            }
        }
        return Double(calls) * 1e6 / elapsed
    }

    @inline(__always) private func echo(_ params: Value, size: Int) async throws {
        let reply = try await app.call(Probe.provider, service: Probe.service, method: "echo", params: params)
        guard reply.params.bytes?.count == size else { throw AppKineticsError(.damaged, "The echo is not the call.") }
    }
}
