import KineticsSystem

@testable import KineticsBroker

/// The kernel's table of processes, as a broker sees it.
final class SimulatedProcesses: ProcessWatching {
    private final class ExitWatch {
        let handler: () -> Void

        init(handler: @escaping () -> Void) { self.handler = handler }
    }

    private let time: VirtualTime
    private var startedCount: Int = 0
    /// For each running process, what its exit has to tell.
    private var watchers: [ProcessID: [() -> Void]] = [:]

    init(time: VirtualTime) { self.time = time }

    var now: Instant { time.now }
    var timers: TimerQueue { time.timers }

    func deferFlush(_ target: any Flushable) { time.deferFlush(target) }

    func start() throws -> ProcessID {
        startedCount += 1
        guard let process = ProcessID(fileName: "\(startedCount)-1") else { throw Simulation.Breach("No process ID.") }
        watchers[process] = []
        return process
    }

    func end(_ process: ProcessID) {
        for tell in watchers.removeValue(forKey: process) ?? [] { time.after(1...500, tell) }
    }

    func isRunning(_ process: ProcessID) -> Bool { watchers[process] != nil }

    func watchExit(of process: ProcessID, handler: @escaping () -> Void) -> AnyObject? {
        let watch = ExitWatch(handler: handler)
        watchers[process]?.append { [weak watch] in watch?.handler() }
        return watch
    }
}
