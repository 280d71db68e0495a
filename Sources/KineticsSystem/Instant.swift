import Glibc

/// A time on `CLOCK_MONOTONIC`, which stands still during suspend.
package struct Instant: Comparable, Hashable, Sendable {
    package static let never: Instant = Instant(nanoseconds: .max)

    package let nanoseconds: Int64

    package init(nanoseconds: Int64) { self.nanoseconds = nanoseconds }

    package static var now: Instant { Instant(nanoseconds: readClock(CLOCK_MONOTONIC)) }

    package static func < (left: Instant, right: Instant) -> Bool { left.nanoseconds < right.nanoseconds }

    /// Saturates, so that any duration a caller names is safe.
    package static func + (instant: Instant, duration: Duration) -> Instant {
        instant.adding(nanoseconds: duration.nanoseconds)
    }

    /// Taking a `Duration` apart needs a division of 128 bits, which code that runs for each call does without.
    package func adding(nanoseconds extra: Int64) -> Instant {
        let (sum, overflowed) = nanoseconds.addingReportingOverflow(extra)
        return overflowed ? .never : Instant(nanoseconds: sum)
    }

    package static func - (left: Instant, right: Instant) -> Duration {
        .nanoseconds(left.nanoseconds - right.nanoseconds)
    }
}

extension Duration {
    /// The duration in nanoseconds, clamped to between zero and about 290 years.
    package var nanoseconds: Int64 {
        let (seconds, attoseconds) = components
        if seconds >= 9_000_000_000 { return .max }
        return seconds < 0 ? 0 : max(0, seconds * 1_000_000_000 + attoseconds / 1_000_000_000)
    }

    /// Seconds as a message gives them, such as "0.5 s".
    package var inSeconds: String {
        let milliseconds = nanoseconds / 1_000_000
        return milliseconds % 1000 == 0 ? "\(milliseconds / 1000) s" : "\(Double(milliseconds) / 1000) s"
    }
}

package func readClock(_ clock: clockid_t) -> Int64 {
    var time = timespec()
    clock_gettime(clock, &time)
    return Int64(time.tv_sec) * 1_000_000_000 + Int64(time.tv_nsec)
}

/// Seconds since 1970.
package var wallClock: Int64 { readClock(CLOCK_REALTIME) / 1_000_000_000 }
