import KineticsProtocol
import KineticsSystem

/// What the broker asks the kernel about processes that are not connected. The simulation has answers of its own.
protocol ProcessWatching: Scheduler {
    func isRunning(_ process: ProcessID) -> Bool
    /// Calls `handler` when the process ends, for as long as the result is kept. Nil where it cannot.
    func watchExit(of process: ProcessID, handler: @escaping () -> Void) -> AnyObject?
}

extension EventLoop: ProcessWatching {
    func isRunning(_ process: ProcessID) -> Bool { process.isRunning }

    func watchExit(of process: ProcessID, handler: @escaping () -> Void) -> AnyObject? {
        try? process.watchExit(on: self, handler: handler)
    }
}

/// The wait for a process that was connected to the last broker. It ends when the process does, or takes too long.
final class Absence {
    private let exitWatch: AnyObject?
    private let deadline: Alarm

    /// Nil where the process is gone already. Releasing it ends the wait without a call of `giveUp`.
    init?(of process: ProcessID, watchingExit: Bool = true, on host: any ProcessWatching, giveUp: @escaping () -> Void)
    {
        exitWatch = watchingExit ? host.watchExit(of: process, handler: giveUp) : nil
        guard host.isRunning(process) else { return nil }
        deadline = Alarm(on: host, action: giveUp)
        deadline.set(after: Limits.resumption)
    }

    deinit { deadline.cancel() }
}
