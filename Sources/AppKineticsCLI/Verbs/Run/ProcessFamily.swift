import CLinux
import Glibc
import KineticsSystem

/// Everything that descends from this process. Orphans become its children, so none can slip away.
struct ProcessFamily: Sendable {
    private static let grace: Duration = .seconds(3)
    /// An orphan becomes a child without any signal, so the children are listed again at least this often.
    private static let listingInterval: Duration = .milliseconds(100)

    private let loop: EventLoop
    private let reaper: LoopBound<Reaper>

    init(on loop: EventLoop) throws {
        self.loop = loop
        try systemCall("adopt orphaned processes") { ak_set_subreaper() }
        reaper = LoopBound(try loop.withLock { try Reaper(on: loop) }, on: loop)
    }

    func runForeground(_ command: Command) async throws -> ExitStatus {
        let ending = Promise<ExitStatus>()
        try reaper.withLock { $0.foreground = Reaper.Foreground(pid: try command.start().pid, ending: ending) }
        let hasTerminal = (0...2).contains { isatty($0) == 1 && tcgetpgrp($0) == getpgrp() }
        Invocation.signalDiversion.withLock { diversion in
            diversion = { signal in
                // A terminal's Ctrl-C has reached the command already.
                if signal == SIGINT, hasTerminal { return }
                if let pid = reaper.value.foreground?.pid { kill(pid, signal) }
            }
        }
        return try await ending.value
    }

    /// Asks each child to stop, kills those that will not, and does the same for the orphans that this makes.
    func endAll() async {
        // A task of its own, so that a cancelled caller still waits.
        await Task(executorPreference: loop) { await signalUntilNoneIsLeft() }.value
    }

    private func signalUntilNoneIsLeft() async {
        let deadline = Instant.now + Self.grace
        var asked: Set<Int32> = []
        while true {
            let reaped = Promise<Void>()
            // Under the lock nothing is reaped, so each of these numbers is still a child's.
            let isDone = reaper.withLock { reaper in
                reaper.reap()
                reaper.nextReaping = reaped
                let children = ProcessID.children
                for pid in children {
                    if Instant.now > deadline {
                        kill(pid, SIGKILL)
                    } else if asked.insert(pid).inserted {
                        kill(pid, SIGTERM)
                    }
                }
                return children.isEmpty
            }
            if isDone { return }
            try? await loop.withTimeout(Self.listingInterval) { try await reaped.value }
        }
    }
}

/// Collects the status of every child that ends, for as long as the process runs.
private final class Reaper {
    struct Foreground {
        let pid: Int32
        let ending: Promise<ExitStatus>
    }

    var foreground: Foreground?
    var nextReaping: Promise<Void>?
    private var watch: Watch?

    init(on loop: EventLoop) throws { watch = try Watch.signals([SIGCHLD], on: loop) { _ in self.reap() } }

    func reap() {
        while true {
            var raw: Int32 = 0
            let pid = waitpid(-1, &raw, WNOHANG)
            guard pid > 0 else { break }
            if pid == foreground?.pid { foreground.take()?.ending.succeed(ExitStatus(waitStatus: raw)) }
        }
        nextReaping.take()?.succeed(())
    }
}
