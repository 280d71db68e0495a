import Glibc
import KineticsModel

/// A started program. Its PID stays its own until it is reaped, which a host of the library may do behind its back.
package final class ChildProcess: Sendable {
    package let pid: Int32
    /// Readable once the process has ended.
    package let handle: Descriptor
    private let leadsGroup: Bool
    private let wrapping: Command.Wrapping?
    private let stopSignal: Int32
    private let status: Guarded<ExitStatus?> = Guarded(nil)
    private let lifeline: Guarded<Lifeline?>

    init(pid: Int32, startedBy command: Command, lifeline: Lifeline?) throws {
        self.lifeline = Guarded(lifeline)
        self.pid = pid
        leadsGroup = command.grouping != .inherited
        wrapping = command.wrapping
        stopSignal = command.stopSignal
        let opened: Descriptor?
        do {
            _ = try ignoring(ESRCH) { try lifeline?.attach(toGroup: pid) }
            opened = try ignoring(ESRCH) { try ProcessID.handle(for: pid) }
        } catch {
            kill(pid, SIGKILL)
            waitpid(pid, nil, 0)
            throw error
        }
        if opened == nil { status.withLock { $0 = .unknown } }
        // For a process that has been reaped already, a pipe with no writer is as ready as its handle would be.
        handle = try opened ?? Descriptor.pipe().reader
    }

    /// Signals the process, and its whole group where it leads one.
    package func signal(_ signal: Int32) {
        status.withLock { known in
            guard known == nil, isUnreaped else { return }
            if let wrapping {
                for child in children { kill(wrapping == .group ? -child : child, signal) }
            }
            // A wrapper stays for as long as its program does, so that one which will not end can still be killed.
            if wrapping == nil || signal == SIGKILL { kill(leadsGroup ? -pid : pid, signal) }
        }
    }

    private var isUnreaped: Bool {
        var info = siginfo_t()
        return waitid(P_PID, id_t(pid), &info, WEXITED | WNOHANG | WNOWAIT) == 0
    }

    private var children: [Int32] {
        let list = (try? Files.read("/proc/\(pid)/task/\(pid)/children", limit: 4096)) ?? []
        return String(decoding: list, as: UTF8.self).fields(separatedBy: " ").compactMap { Int32($0) }
    }

    /// Collects the status. It blocks unless `handle` is readable.
    @discardableResult
    package func reap() -> ExitStatus {
        status.withLock { known in
            if let known { return known }
            var raw: Int32 = 0
            let reaped = try? systemCall("wait for a program") { waitpid(pid, &raw, 0) }
            let status = reaped == nil ? ExitStatus.unknown : ExitStatus(waitStatus: raw)
            known = status
            lifeline.withLock { $0 = nil }
            return status
        }
    }

    /// Waits for the end. Cancellation asks the process to stop, and kills it once `grace` has passed.
    package func wait(on loop: EventLoop, grace: Duration = .seconds(1)) async throws -> ExitStatus {
        do {
            try await loop.ready(handle, for: .readable)
            return reap()
        } catch {
            signal(stopSignal)
            // A task of its own, since this one is cancelled and could not wait.
            await Task(executorPreference: loop) {
                try? await loop.withTimeout(grace) { try await loop.ready(self.handle, for: .readable) }
            }.value
            signal(SIGKILL)
            reap()
            throw error
        }
    }
}
