/// The clock and the turns that protocol logic runs by. `EventLoop` is the real one, and the simulation has its own.
package protocol Scheduler: AnyObject {
    var now: Instant { get }
    var timers: TimerQueue { get }
    /// Has `target` flushed once, when the present turn ends.
    func deferFlush(_ target: any Flushable)
}

package protocol Flushable: AnyObject {
    func flush()
}
