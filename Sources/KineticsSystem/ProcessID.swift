import CLinux
import Glibc
import KineticsModel

/// Identifies a process by its PID and start time, since the kernel gives a PID out again.
///
/// Where `/proc` is mounted with `hidepid`, a process shows its start only until it makes itself non-dumpable. An app
/// is therefore visible to its first broker and hidden from the next, and both must take it for the same process. So
/// an unknown start is equal to any, and the PID alone decides.
package struct ProcessID: Hashable, Sendable, Codable {
    private static let unknownStart: Int64 = 0

    package let pid: Int32
    /// Clock ticks from boot to the start of the process, or zero where it was hidden.
    package let started: Int64

    /// Nil where no such process is alive.
    package init?(pid: Int32) {
        self.pid = pid
        if let fields = Self.statusFields(of: pid), fields.count > 19, let started = Int64(fields[19]) {
            self.started = started
        } else if Self.exists(pid) {
            started = Self.unknownStart
        } else {
            return nil
        }
    }

    package static func == (left: ProcessID, right: ProcessID) -> Bool {
        left.pid == right.pid && (left.started == right.started || !left.isStartKnown || !right.isStartKnown)
    }

    package func hash(into hasher: inout Hasher) { hasher.combine(pid) }

    private var isStartKnown: Bool { started != Self.unknownStart }

    /// Parses what `fileName` gives.
    package init?(fileName: String) {
        let numbers = fileName.fields(separatedBy: "-").prefix(2).compactMap { Int64($0) }
        guard numbers.count == 2, let pid = Int32(exactly: numbers[0]) else { return nil }
        self.pid = pid
        started = numbers[1]
    }

    package static var current: ProcessID? { ProcessID(pid: getpid()) }

    package var isRunning: Bool {
        guard ProcessID(pid: pid) == self else { return false }
        // Opening a handle also fails when this process is out of descriptors, so that does not prove an exit.
        guard let handle = try? Self.handle(for: pid) else { return Self.exists(pid) }
        // The handle of a process that has ended, but has not been reaped, is readable.
        var entry = pollfd(fd: handle.number, events: Int16(POLLIN), revents: 0)
        return withExtendedLifetime(handle) { poll(&entry, 1, 0) != 1 }
    }

    /// Whether it belongs to the process group that a terminal's keyboard goes to. Nil where it is hidden.
    package var isInTerminalForeground: Bool? {
        Self.statusFields(of: pid).map { $0.count > 5 && $0[2] == $0[5] }
    }

    /// Whether a signal or a debugger has stopped it. Nil where it is hidden or gone.
    package var isStopped: Bool? {
        guard ProcessID(pid: pid) == self, let state = Self.statusFields(of: pid)?.first else { return nil }
        return state == "T" || state == "t"
    }

    /// Whether a debugger or another tracer is attached to its main thread. False where it is hidden or gone.
    package var isTraced: Bool {
        // The program's name comes earlier, but a line break in it is escaped.
        let status = String(decoding: (try? Files.read("/proc/\(pid)/status", limit: 1 << 20)) ?? [], as: UTF8.self)
        guard let line = status.fields(separatedBy: "\n").first(where: { $0.hasPrefix("TracerPid:") }) else {
            return false
        }
        return line != "TracerPid:\t0" && ProcessID(pid: pid) == self
    }

    /// Nil where it is hidden or gone.
    package var parent: ProcessID? {
        Self.statusFields(of: pid).flatMap { Int32($0[1]) }.flatMap { ProcessID(pid: $0) }
    }

    /// Its process group. Nil where it is gone.
    package var group: Int32? {
        let group = getpgid(pid)
        return group > 0 ? group : nil
    }

    /// `bootTime` is on `bootClock`. It returns false if the two lie within one clock tick, or the start is unknown.
    package func startedBefore(bootTime: Int64) -> Bool {
        isStartKnown && started < bootTime / (1_000_000_000 / Int64(sysconf(Int32(_SC_CLK_TCK))))
    }

    package var fileName: String { "\(pid)-\(started)" }

    /// The program that the process runs, or nil where it is gone or hides it by being non-dumpable.
    package var executable: String? { Self.executable(of: String(pid)) }

    package static var ownExecutable: String? { executable(of: "self") }

    /// Whether its paths lead to the same files as this process's. False where it is hidden.
    package var sharesMounts: Bool {
        let own = try? Files.readLink("/proc/self/ns/mnt")
        return own == (try? Files.readLink("/proc/\(pid)/ns/mnt"))
    }

    /// The PIDs of this process's children, those not yet reaped included.
    package static var children: [Int32] {
        let visible = ((try? Files.list("/proc")) ?? []).compactMap { Int32($0) }.filter {
            statusFields(of: $0)?[1] == String(getpid())
        }
        // The `children` files also list processes that `hidepid` hides, but not every kernel has those files.
        let listed = ((try? Files.list("/proc/self/task")) ?? []).flatMap { thread in
            let list = (try? Files.read("/proc/self/task/\(thread)/children", limit: 1 << 24)) ?? []
            return String(decoding: list, as: UTF8.self).fields(separatedBy: " ").compactMap { Int32($0) }
        }
        return Set(visible + listed).sorted()
    }

    /// Does nothing if the process has ended. With `toGroup`, the group that it leads gets the signal.
    package func send(_ signal: Int32, toGroup: Bool = false) {
        if isRunning { kill(toGroup ? -pid : pid, signal) }
    }

    /// Calls `handler` when the process ends. It returns nil if the process has ended already.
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

    /// A descriptor that becomes readable when the process ends.
    package static func handle(for pid: Int32) throws -> Descriptor {
        Descriptor(try systemCall("watch process \(pid)") { ak_pidfd_open(pid) }, name: "process \(pid)")
    }

    /// Whether this user has such a process, hidden or not.
    private static func exists(_ pid: Int32) -> Bool { pid > 0 && kill(pid, 0) == 0 }

    /// The kernel appends " (deleted)" to the path of a program that was replaced while it ran, so that is cut off.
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
