import CLinux
import Glibc
import KineticsModel

/// One process for all time: a PID alone may be used again.
package struct ProcessID: Hashable, Sendable, Codable {
    package let pid: Int32
    /// Clock ticks from boot to the start of the process.
    package let started: Int64

    /// Nil where no such process is alive.
    package init?(pid: Int32) {
        guard let fields = Self.statusFields(of: pid), fields.count > 19, let started = Int64(fields[19]) else {
            return nil
        }
        (self.pid, self.started) = (pid, started)
    }

    /// Reads `fileName` back.
    package init?(fileName: String) {
        let numbers = fileName.fields(separatedBy: "-").prefix(2).compactMap { Int64($0) }
        guard numbers.count == 2, let pid = Int32(exactly: numbers[0]) else { return nil }
        (self.pid, started) = (pid, numbers[1])
    }

    package static var current: ProcessID? { ProcessID(pid: getpid()) }

    package var isRunning: Bool {
        // The file can also be unreadable because this process is out of descriptors.
        guard let fields = Self.statusFields(of: pid), fields.count > 19 else { return pid > 0 && kill(pid, 0) == 0 }
        return fields[0] != "Z" && Int64(fields[19]) == started
    }

    /// Whether it belongs to the process group that a terminal's keyboard goes to.
    package var isInTerminalForeground: Bool {
        Self.statusFields(of: pid).map { $0.count > 5 && $0[2] == $0[5] } ?? false
    }

    /// `bootTime` is on `bootClock`. Within one clock tick, the answer is no.
    package func startedBefore(bootTime: Int64) -> Bool {
        started < bootTime / (1_000_000_000 / Int64(sysconf(Int32(_SC_CLK_TCK))))
    }

    package var fileName: String { "\(pid)-\(started)" }

    /// The program that the process runs, or nil where it is gone or hides it by being non-dumpable.
    package var executable: String? { Self.executable(of: String(pid)) }

    package static var ownExecutable: String? { executable(of: "self") }

    /// The PIDs of this process's children, those not yet reaped included.
    package static var children: [Int32] {
        ((try? Files.list("/proc")) ?? []).compactMap { Int32($0) }.filter {
            statusFields(of: $0)?[1] == String(getpid())
        }
    }

    /// Calls `handler` when the process ends. Nil where it already has.
    package func watchExit(on loop: EventLoop, handler: @escaping () -> Void) throws -> Watch? {
        guard let handle = try ignoring(ESRCH, body: { try Self.handle(for: pid) }), ProcessID(pid: pid) == self else {
            return nil
        }
        return try Watch(handle, for: [.readable, .edgeTriggered], on: loop) { _ in handler() }
    }

    /// Returns once the process has ended.
    package func exit(on loop: EventLoop) async throws {
        let ended = Promise<Void>()
        var watch = try loop.withLock { try watchExit(on: loop) { ended.succeed(()) } }
        defer { loop.withLock { _ = watch.take() } }
        if watch != nil { try await ended.value }
    }

    static func handle(for pid: Int32) throws -> Descriptor {
        Descriptor(try systemCall("watch process \(pid)") { ak_pidfd_open(pid) }, name: "process \(pid)")
    }

    /// The kernel marks a program that was rebuilt or upgraded while it ran.
    private static func executable(of process: String) -> String? {
        let mark = " (deleted)"
        return (try? Files.readLink("/proc/\(process)/exe")).map {
            $0.hasSuffix(mark) ? String($0.dropLast(mark.count)) : $0
        }
    }

    /// The fields of `stat` after the program's name, which may itself hold spaces and brackets.
    private static func statusFields(of pid: Int32) -> [String]? {
        guard let line = try? Files.read("/proc/\(pid)/stat", limit: 4096),
            let end = line.lastIndex(of: UInt8(ascii: ")"))
        else { return nil }
        let fields = line[(end + 1)...].split(separator: UInt8(ascii: " ")).map { String(decoding: $0, as: UTF8.self) }
        return fields.count > 1 ? fields : nil
    }
}
