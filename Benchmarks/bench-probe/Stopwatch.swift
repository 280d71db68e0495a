import KineticsSystem

/// Times operations, in microseconds.
enum Stopwatch {
    static func time(_ operation: () async throws -> Void) async rethrows -> Double {
        let start = Instant.now
        try await operation()
        return Double((Instant.now - start).nanoseconds) / 1000
    }

    /// Repeats an operation, back to back, for a span of time.
    @inline(__always) static func samples(for span: Duration, _ operation: () async throws -> Void) async throws
        -> [Double]
    {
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

extension [Double] {
    var median: Double { percentile(50) }

    func percentile(_ rank: Int) -> Double { sorted()[count * rank / 100] }
}
