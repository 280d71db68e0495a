import Glibc
import KineticsModel
import KineticsSystem

/// Starts apps as children in sessions of their own, so that they outlive the broker.
final class DirectSpawner: Spawner {
    private struct Child: LaunchedProcess {
        let process: ChildProcess
        let outputHint: String

        func terminate() { process.signal(SIGKILL) }
    }

    /// What the broker's own service manager told it, which would mislead an app.
    private static let privateVariables: [String] = [
        "NOTIFY_SOCKET", "LISTEN_PID", "LISTEN_FDS", "LISTEN_FDNAMES", "WATCHDOG_PID", "WATCHDOG_USEC", "INVOCATION_ID",
        "JOURNAL_STREAM", "SYSTEMD_EXEC_PID", "MANAGERPID",
    ]

    private let loop: EventLoop
    private let logFolder: String
    private let descriptorLimit: Int?
    private var exitWatches: [Int32: Watch] = [:]

    init(loop: EventLoop, logFolder: String, descriptorLimit: Int?) {
        (self.loop, self.logFolder, self.descriptorLimit) = (loop, logFolder, descriptorLimit)
    }

    func stop() { exitWatches = [:] }

    func start(_ plan: LaunchPlan, onExit: @escaping (String) -> Void) throws -> any LaunchedProcess {
        var command = Command(
            plan.words,
            environment: Environment.all.filter { !Self.privateVariables.contains($0.key) }.merging(plan.variables) {
                $1
            })
        // What an app prints may be confidential, so it stays off the disk. Each launch starts the file afresh.
        let logPath = "\(logFolder)/\(plan.bundleID)"
        let log = try? {
            try Files.makeFolder(logFolder)
            return try Files.open(logPath, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND)
        }()
        (command.output, command.errors, command.folder) = (log, log, plan.folder)
        (command.grouping, command.descriptorLimit) = (.ownSession, descriptorLimit)
        let process = try command.start()
        exitWatches[process.pid] = try Watch(process.handle, for: .readable, on: loop) { [unowned self] _ in
            exitWatches[process.pid] = nil
            onExit(process.reap().description)
        }
        return Child(
            process: process,
            outputHint: log == nil ? "Its output could not be kept." : "Its output is in \(logPath.quoted).")
    }
}
