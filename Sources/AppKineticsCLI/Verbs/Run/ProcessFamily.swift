import CLinux
import Glibc
import KineticsSystem

/// Everything that descends from this process. Orphans become its children, so none can slip away.
final class ProcessFamily: @unchecked Sendable {
    private static let grace: Duration = .seconds(3)

    private let loop: EventLoop
    private var childWatch: Watch?
    private var foreground: (pid: Int32, ending: Promise<ExitStatus>)?
    private var onReap: Promise<Void>?

    init(on loop: EventLoop) throws {
        self.loop = loop
        try systemCall("adopt orphaned processes") { ak_set_subreaper() }
        try loop.withLock { childWatch = try Watch.signals([SIGCHLD], on: loop) { _ in self.reap() } }
    }

    func runForeground(_ command: Command) async throws -> ExitStatus {
        let ending = Promise<ExitStatus>()
        try loop.withLock { foreground = (try command.start().pid, ending) }
        let hasTerminal = (0...2).contains { isatty($0) == 1 && tcgetpgrp($0) == getpgrp() }
        Invocation.signalDiversion.withLock {
            $0 = { signal in
                // A terminal's Ctrl-C has reached the command already.
                if let pid = self.foreground?.pid, !(signal == SIGINT && hasTerminal) { kill(pid, signal) }
            }
        }
        return try await ending.value
    }

    /// Asks each child to stop, kills those that will not, and does the same for the orphans that this makes.
    func endAll() async {
        await Task(executorPreference: loop) { [self] in
            let deadline = Instant.now + Self.grace
            var asked: Set<Int32> = []
            while true {
                let reaped = Promise<Void>()
                // Under the lock nothing is reaped, so each of these numbers is still a child's.
                let isDone = loop.withLock {
                    reap()
                    onReap = reaped
                    let children = ProcessID.children
                    for pid in children where Instant.now > deadline || asked.insert(pid).inserted {
                        kill(pid, Instant.now > deadline ? SIGKILL : SIGTERM)
                    }
                    return children.isEmpty
                }
                if isDone { return }
                try? await loop.withTimeout(.milliseconds(100)) { try await reaped.value }
            }
        }.value
    }

    private func reap() {
        var raw: Int32 = 0
        while case let pid = waitpid(-1, &raw, WNOHANG), pid > 0 {
            if pid == foreground?.pid { foreground.take()?.ending.succeed(ExitStatus(waitStatus: raw)) }
        }
        onReap.take()?.succeed(())
    }
}
