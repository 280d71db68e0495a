import CLinux
import Glibc

/// Decides when a thread polls for a moment before it sleeps. Waking a CPU that has gone idle takes longer than a whole
/// call between two that have not.
///
/// It polls only while recent waits would have ended in that moment, so an idle process never does.
package struct ShortWaits {
    package static let hasSecondCPU: Bool = ak_usable_cpus() > 1

    private static let longestPoll: Int64 = 50_000
    private static let fewestNeeded: Int = 2
    private static let mostNeeded: Int = 1024

    /// How many waits in a row have been short, and how many it takes. That grows whenever polling was in vain.
    private var inARow: Int = 0
    private var needed: Int = ShortWaits.fewestNeeded

    package init() {}

    /// Calls `poll` until it says that the wait is over, or else `sleep` once.
    @inline(__always) package mutating func wait(polling poll: () -> Bool, sleeping sleep: () -> Void) {
        guard Self.hasSecondCPU else {
            sleep()
            return
        }
        let end = Instant.now.adding(nanoseconds: Self.longestPoll)
        let polls = inARow >= needed
        var isOver = false
        while polls, !isOver, Instant.now < end {
            // The peer may be waiting for this very CPU.
            sched_yield()
            isOver = poll()
        }
        if !isOver { sleep() }
        note(wasShort: Instant.now < end, polled: polls)
    }

    private mutating func note(wasShort: Bool, polled: Bool) {
        inARow = wasShort ? min(inARow + 1, Self.mostNeeded) : 0
        guard polled else { return }
        needed = wasShort ? max(Self.fewestNeeded, needed - 1) : min(2 * needed, Self.mostNeeded)
    }
}
