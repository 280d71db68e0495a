import CLinux
import KineticsProtocol
import KineticsSystem

/// Decides when a caller waits on its own thread for a reply that should come at once.
///
/// That spares two changes of thread, which are a third of a short call. But the thread belongs to a pool that other
/// tasks need, so the wait is short, and is tried ever more seldom while it does not pay.
struct QuickReplies {
    /// A task that never had to suspend would keep its thread for good.
    private static let mostInARow: Int = 31
    private static let longestPause: Int = 1024

    private var inARow: Int = 0
    /// How many calls go without a wait after the next one that is in vain, and how many are still to.
    private var pause: Int = 1
    private var pauseLeft: Int = 0

    mutating func shouldWait() -> Bool {
        if pauseLeft > 0 || inARow >= Self.mostInARow {
            pauseLeft = max(0, pauseLeft - 1)
            inARow = 0
            return false
        }
        inARow += 1
        return true
    }

    mutating func waited(wasAnswered: Bool) {
        if wasAnswered {
            pause = max(1, pause / 2)
        } else {
            pauseLeft = pause
            pause = min(4 * pause, Self.longestPause)
        }
    }
}

/// One such wait, which runs without the loop's lock.
struct ReplyWait {
    /// How long, in nanoseconds, for a thread of Swift's pool and for one of the program's own.
    static let forTask: Int = Int(Limits.quickReply.nanoseconds)
    static let forOwnThread: Int = Int(Limits.ownThreadWait.nanoseconds)

    let socket: Descriptor
    var shortWaits: ShortWaits

    /// It also ends once `waker` is readable. Returns false where a signal handler has run.
    @discardableResult
    mutating func run(nanoseconds: Int, orUntil waker: Descriptor? = nil) -> Bool {
        let first = socket.number
        let second = waker?.number ?? -1
        var count: Int32 = 0
        shortWaits.wait {
            ak_await_input(first, second, 0) > 0
        } sleeping: {
            count = ak_await_input(first, second, nanoseconds)
        }
        return count >= 0
    }
}
