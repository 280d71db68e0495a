import CLinux
import Glibc

/// Nanoseconds since boot, time spent in suspend included.
package var bootClock: Int64 { readClock(CLOCK_BOOTTIME) }

/// A timer on `bootClock`. One that comes due during suspend fires on waking. Like its watch, it belongs to the loop.
package final class BootAlarm {
    private let watch: Watch

    package init(on loop: EventLoop, action: @escaping () -> Void) throws {
        watch = try Watch(Descriptor.timer(on: CLOCK_BOOTTIME), for: [.readable, .edgeTriggered], on: loop) { _ in
            action()
        }
    }

    /// Passing nil cancels the alarm.
    package func set(at time: Int64?) { watch.descriptor.armTimer(at: time) }
}

extension Descriptor {
    static func timer(on clock: clockid_t) throws -> Descriptor {
        let number = try systemCall("make a timer") { timerfd_create(clock, Int32(TFD_CLOEXEC | TFD_NONBLOCK)) }
        return Descriptor(number, name: "timerfd")
    }

    /// Sets a timerfd to an absolute time in nanoseconds, or stops it. Either clears its readiness.
    func armTimer(at time: Int64?) {
        let nanoseconds = time.map { max(1, Int($0)) } ?? 0
        var setting = itimerspec(
            it_interval: timespec(),
            it_value: timespec(tv_sec: nanoseconds / 1_000_000_000, tv_nsec: nanoseconds % 1_000_000_000))
        timerfd_settime(number, Int32(TFD_TIMER_ABSTIME), &setting, nil)
    }
}
