import Glibc
import KineticsContainer
import KineticsModel
import KineticsSystem

/// The parent of a launched program. The broker cannot be that, since a program outlives it.
final class Supervisor: Sendable {
    /// The program, once it has a process.
    private struct Started {
        let pid: Int32
        let writer: LogWriter
        let reading: Task<Void, any Error>
        /// The path of its `SupervisedProgram`.
        let record: String?
    }

    private static let blockBytes: Int = 16 << 10
    /// The largest pipe that a program can ask for holds so many.
    private static let blocksInFullPipe: Int = 64

    private let bundleID: String
    private let volatileFolder: String
    private let loop: EventLoop
    private let output: Descriptor
    /// The program's end of `output`, until the program has it.
    private let programEnd: Guarded<Descriptor?>
    private let started: Guarded<Started?> = Guarded(nil)

    init(of bundleID: String, in volatileFolder: String, on loop: EventLoop) throws {
        self.bundleID = bundleID
        self.volatileFolder = volatileFolder
        self.loop = loop
        let pipe = try Descriptor.pipe()
        try pipe.reader.setNonblocking()
        output = pipe.reader
        programEnd = Guarded(pipe.writer)
    }

    private var log: AppLog { AppLog(of: bundleID, in: volatileFolder) }

    /// Logs the rest of the output and the ending of what `program` runs, or why it could not run.
    func keep(_ program: () async throws -> ExitStatus) async throws -> ExitStatus {
        var status = ExitStatus.exited(127)
        let ending: String
        do {
            status = try await program()
            ending = "It \(status)."
        } catch {
            try Task.checkCancellation()
            ending = "It could not be started. \(error)"
        }
        let started = started.value
        if let started {
            started.reading.cancel()
            _ = await started.reading.result
            if copyBlocks(Self.blocksInFullPipe, of: output, to: started.writer) { try? follow(output) }
            started.writer.end()
        }
        log.append([AppLog.Entry(.exited, ending, pid: started?.pid ?? getpid())])
        if let record = started?.record { try? Files.remove(record) }
        return status
    }

    /// Runs a program that has no sandbox.
    func run(_ program: Command) async throws -> ExitStatus {
        let child = try await start(program)
        Invocation.signalDiversion.withLock { $0 = { kill(child.pid, $0) } }
        hasStarted(child.pid)
        return try await child.wait(on: loop)
    }

    /// The command with its output going to the log.
    func redirected(_ program: Command) -> Command {
        var command = program
        command.output = programEnd.withLock { $0.take() }
        command.errors = command.output
        return command
    }

    /// `pid` leads the program's process group.
    func hasStarted(_ pid: Int32) {
        let record = record(pid)
        log.append([AppLog.Entry(.started, "It was launched.", pid: pid)])
        let writer = LogWriter(to: log, as: .output, pid: pid)
        let reading = Task(executorPreference: loop) { [self] in try await copy(output, to: writer) }
        started.withLock { $0 = Started(pid: pid, writer: writer, reading: reading, record: record) }
    }

    func keepStandardInput() async throws {
        let writer = LogWriter(to: log, as: .output, pid: getpid())
        defer { writer.end() }
        try Descriptor.standardInput.setNonblocking()
        try await copy(.standardInput, to: writer)
    }

    private func start(_ program: Command) async throws -> ChildProcess {
        var command = redirected(program)
        // Whoever kills this process means the program.
        command.grouping = .tiedGroup
        return try await Command.whenWritten(on: loop) { try command.start() }
    }

    private func record(_ pid: Int32) -> String? {
        guard let process = ProcessID(pid: pid), let supervisor = ProcessID.current else { return nil }
        return try? SupervisedProgram(process: process, supervisor: supervisor).record(
            for: bundleID, in: volatileFolder)
    }

    private func copy(_ output: Descriptor, to writer: LogWriter) async throws {
        repeat {
            try await loop.ready(output, for: .readable)
        } while copyBlocks(1, of: output, to: writer)
    }

    /// Returns whether more may come.
    private func copyBlocks(_ blocks: Int, of output: Descriptor, to writer: LogWriter) -> Bool {
        withUnsafeTemporaryAllocation(byteCount: Self.blockBytes, alignment: 1) { buffer in
            for _ in 0..<blocks {
                guard let count = try? output.readSome(into: buffer) else { return true }
                guard count > 0 else { return false }
                let block = UnsafeRawBufferPointer(rebasing: buffer[..<count])
                writer.write(block)
                // Under systemd, that is the journal.
                try? Descriptor.standardOutput.write(block)
            }
            return true
        }
    }

    /// The program's children still hold the pipe, and would die of their next write if nobody read it. Another process
    /// goes on reading, so that this one can report the exit now.
    private func follow(_ output: Descriptor) throws {
        var follower = Command(["/proc/self/exe", "app", "supervise", bundleID])
        follower.input = output
        follower.output = .standardOutput
        _ = try follower.start()
    }
}
