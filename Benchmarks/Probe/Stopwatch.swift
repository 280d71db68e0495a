import KineticsSystem

/// Repeats an operation for a span of time, after a warm-up, and reports in microseconds.
struct Stopwatch {
    let span: Duration

    func latency(_ name: String, _ operation: @Sendable () async throws -> Void) async throws -> [String: Double] {
        _ = try await samples(for: span / 4, operation)
        let times = try await samples(for: span, operation).sorted()
        return ["\(name)_p50_us": times[times.count / 2], "\(name)_p99_us": times[times.count * 99 / 100]]
    }

    private func samples(for span: Duration, _ operation: @Sendable () async throws -> Void) async throws -> [Double] {
        var times: [Double] = []
        times.reserveCapacity(1 << 18)
        var start = Instant.now
        let end = start + span
        repeat {
            try await operation()
            let now = Instant.now
            times.append(Double(now.nanoseconds - start.nanoseconds) / 1000)
            start = now
        } while start < end
        return times
    }
}
