import Glibc
import KineticsCatalog
import KineticsContainer
import KineticsModel
import KineticsProtocol
import KineticsSandbox
import KineticsSystem

/// Runs an app's program in its sandbox, with its container and its own socket. This process stays outside as the
/// parent, and the sandbox ends with it.
struct SandboxedProgram {
    private let bundleID: String
    private let sandbox: Sandbox
    private var bubblewrap: Bubblewrap
    private let invocation: Invocation

    /// Nil unless the app has a sandbox and a program of its own.
    init?(of app: AppRegistration, _ invocation: Invocation) async throws {
        guard app.hasSandboxedProgram, let sandbox = app.sandbox, let code = AppCode(of: app),
            let bubblewrap = try await invocation.bubblewrap(for: app, running: code)
        else { return nil }
        bundleID = app.bundleID
        self.sandbox = sandbox
        self.bubblewrap = bubblewrap
        self.invocation = invocation
        let home = bubblewrap.home
        // Otherwise an activation inside would write its keys to memory.
        try Files.makePrivateFolder(home.container(of: bundleID))
        self.bubblewrap.layout.add(home.container(of: bundleID), as: Layout.Mount.writable)
        let ownSockets = Path.parent(of: home.socket(ofSandboxed: bundleID))
        self.bubblewrap.layout.add(Path.parent(of: home.appSocket)) { .moved(ownSockets, to: $0) }
    }

    /// `beforeStart` is given the sandbox's first process once that is on record, and may still prevent the start.
    func run(_ program: Command, beforeStart: (ProcessID) async throws -> Void) async throws -> ExitStatus {
        let terminal = try TerminalRelay(for: program)
        defer { terminal?.restore() }
        let files = FileRelay()
        let gate = try Descriptor.pipe()
        let (child, enclosure, info) = try start(program, on: terminal, files, heldBy: gate.reader)
        // Whatever fails from here on, the gate must not open for a sandbox that is not on record.
        defer { withExtendedLifetime(gate) { child.signal(SIGKILL) } }

        let running = try await root(reportedOn: info).map { RunningSandbox(root: $0, sandbox: sandbox) }
        let record = try running?.record(for: bundleID, in: invocation.home.volatileFolder())
        defer { try? record.map { try Files.remove($0) } }
        let lastSignal = Guarded<Int32?>(nil)
        if let running {
            Invocation.signalDiversion.withLock { diversion in
                diversion = { signal in
                    lastSignal.withLock { $0 = signal }
                    running.send(signal)
                }
            }
            try await beforeStart(running.root)
            try invocation.interruption.check()
            try terminal?.start { running.root.send(SIGWINCH, toGroup: true) }
            try gate.writer.write([0])
        }
        let status = try await child.wait(on: invocation.loop)
        await terminal?.finish(on: invocation.loop)
        try await files.finish()
        try await enclosure.checkHasRun(after: status, on: invocation.loop)
        // bubblewrap turns a signal into an exit status, and a shell stops its script only for the signal itself.
        if let signal = lastSignal.value, status == .exited(128 + signal) { return .killed(signal: signal) }
        return status
    }

    /// The program starts once there is a byte to read from `gate`. `info` ends when bubblewrap has reported.
    private func start(_ program: Command, on terminal: TerminalRelay?, _ files: FileRelay, heldBy gate: Descriptor)
        throws -> (
            child: ChildProcess, enclosure: Bubblewrap.Enclosure, info: Descriptor
        )
    {
        var command = program
        terminal?.redirect(&command)
        try files.redirect(&command)
        let info = try Descriptor.pipe()
        let enclosure = try bubblewrap.enclose(&command, passing: [("--info-fd", info.writer), ("--block-fd", gate)])
        return (try command.start(), enclosure, info.reader)
    }

    /// Nil where bubblewrap has given up before it had one.
    private func root(reportedOn pipe: Descriptor) async throws -> ProcessID? {
        let report = try await Workers.run { _ in try pipe.readToEnd(limit: 1 << 16) }
        guard !report.isEmpty,
            let pid = try JSONReader.read(report, source: "bubblewrap's report")["child-pid"]?.integer
        else { return nil }
        return ProcessID(pid: Int32(clamping: pid))
    }
}
