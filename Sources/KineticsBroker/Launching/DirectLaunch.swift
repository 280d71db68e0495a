import Glibc
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Starts apps as children in sessions of their own, so that they outlive the broker.
struct DirectLaunch: LaunchMethod {
    private struct Child: RealProcess {
        let process: ChildProcess
        let outputHint: String
        let loop: EventLoop

        func terminate() { process.signal(SIGKILL) }

        func waitForExit() async throws -> String {
            try await loop.ready(process.handle, for: .readable)
            return process.reap().description
        }
    }

    /// What the broker's own service manager told it, which would mislead an app.
    private static let privateVariables: [String] = [
        "NOTIFY_SOCKET", "LISTEN_PID", "LISTEN_FDS", "LISTEN_FDNAMES", "WATCHDOG_PID", "WATCHDOG_USEC", "INVOCATION_ID",
        "JOURNAL_STREAM", "SYSTEMD_EXEC_PID", "MANAGERPID",
    ]

    let loop: EventLoop
    let logFolder: String
    let descriptorLimit: Int?

    /// What gives an app the user's usual limit on descriptors, and not the broker's raised one. `posix_spawn` cannot set
    /// it, and lowering the broker's own for a moment would fail its other threads.
    private var limiter: [String] {
        guard let descriptorLimit, let program = Path.program(named: "/usr/bin/prlimit") else { return [] }
        return [program, "--nofile=\(descriptorLimit):", "--"]
    }

    func launch(_ plan: LaunchPlan) throws -> any RealProcess {
        let inherited = LaunchEnvironment.cleared.filter { !Self.privateVariables.contains($0.key) }
        var command = Command(
            limiter + (try plan.wordsWithTicket()), environment: inherited.merging(plan.variables) { $1 })
        if let commandLine = plan.commandLine {
            command.environment["PATH"] = LaunchEnvironment.searchPath(finding: commandLine)
        }
        command.ticket = try plan.ticket.map { try TicketFile.make(holding: [UInt8](cbor: $0)) }
        let logPath = "\(logFolder)/\(plan.bundleID)"
        let log = plan.isSupervised ? nil : try? startLog(at: logPath)
        command.output = log
        command.errors = log
        command.folder = plan.folder
        command.grouping = .ownSession
        let outputHint = log == nil ? "Its output could not be kept." : "Its output is in \(logPath.quoted)."
        return Child(process: try command.start(), outputHint: plan.outputHint(or: outputHint), loop: loop)
    }

    /// What a program prints may be confidential, so it stays off the disk. Each launch starts the file afresh.
    private func startLog(at path: String) throws -> Descriptor {
        try Files.makeFolder(logFolder)
        return try Files.open(path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND)
    }
}
