import Glibc
import KineticsContainer
import KineticsModel
import KineticsSystem

extension Verb {
    static let appSupervise: Verb = Verb(
        name: "app supervise", summary: "Run a launched program, and keep its output and exit status for app logs.",
        operands: [Operand("BUNDLE")], command: .optional("COMMAND"),
        details: "The broker runs this. Without COMMAND, it keeps what comes on standard input.",
        example: "appkinetics app supervise com.example.notes -- /usr/bin/notes"
    ) { invocation in
        try Identifier.checkBundleID(invocation.arguments[0])
        let supervisor = try Supervisor(
            bundleID: invocation.arguments[0], volatileFolder: invocation.home.volatileFolder(), loop: invocation.loop)
        guard let words = invocation.arguments.command else {
            try await supervisor.keepStandardInput()
            return .none
        }
        try await supervisor.run(words).endThisProcess()
    }
}

/// The parent of a launched program. The broker cannot be that, since a program outlives it.
private struct Supervisor {
    private static let blockBytes: Int = 16 << 10
    /// The largest pipe that a program can ask for holds so many.
    private static let blocksInFullPipe: Int = 64

    let bundleID: String
    let volatileFolder: String
    let loop: EventLoop

    private var log: AppLog { AppLog(of: bundleID, in: volatileFolder) }

    func run(_ words: [String]) async throws -> ExitStatus {
        let program: (child: ChildProcess, output: Descriptor)
        do {
            program = try await Command.whenWritten(on: loop) { try start(words) }
        } catch {
            log.append([AppLog.Entry(.exited, "It could not be started. \(error)")])
            return .exited(127)
        }
        let child = program.child
        Invocation.signalDiversion.withLock { $0 = { kill(child.pid, $0) } }
        let record = record(child)
        log.append([AppLog.Entry(.started, "It was launched.", pid: child.pid)])
        let writer = LogWriter(to: log, as: .output, pid: child.pid)
        let reading = Task(executorPreference: loop) { try await copy(program.output, to: writer) }
        let status = try await child.wait(on: loop)
        reading.cancel()
        _ = await reading.result
        if copyBlocks(Self.blocksInFullPipe, of: program.output, to: writer) { try? follow(program.output) }
        writer.end()
        log.append([AppLog.Entry(.exited, "It \(status).", pid: child.pid)])
        if let record { try? Files.remove(record) }
        return status
    }

    func keepStandardInput() async throws {
        let writer = LogWriter(to: log, as: .output, pid: getpid())
        defer { writer.end() }
        try Descriptor.standardInput.setNonblocking()
        try await copy(.standardInput, to: writer)
    }

    private func start(_ words: [String]) throws -> (child: ChildProcess, output: Descriptor) {
        let pipe = try Descriptor.pipe()
        try pipe.reader.setNonblocking()
        var command = Command(words)
        command.output = pipe.writer
        command.errors = pipe.writer
        command.ticket = try TicketFile.claimed.map(TicketFile.make(holding:))
        // Whoever kills this process means the program.
        command.grouping = .tiedGroup
        return (try command.start(), pipe.reader)
    }

    private func record(_ child: ChildProcess) -> String? {
        guard let process = ProcessID(pid: child.pid), let supervisor = ProcessID.current else { return nil }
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
