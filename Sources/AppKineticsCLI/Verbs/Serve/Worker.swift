import AppKinetics
import KineticsBridge
import KineticsProtocol
import KineticsSandbox
import KineticsSystem

/// Keeps a worker's process, and hands it the app's requests and events. One that has ended is started by the next.
final class Worker: Sendable {
    private struct Run {
        let session: RPCSession
        /// Ends when the process has, and all that it wrote has been dealt with.
        let supervision: Task<Void, Never>
    }

    private struct State {
        var run: Run?
        var isStopped: Bool = false
    }

    /// How long a worker has to exit once its input or output has ended, and at the end of `serve` to have its last
    /// operations finished.
    private static let grace: Duration = .seconds(1)

    private let command: Command
    private let sandbox: Bubblewrap?
    private let isRegistered: Bool
    private let app: Application
    private let loop: EventLoop
    private let state: Guarded<State> = Guarded(State())

    /// Only the registered worker counts as the app itself. Data leakage policy binds any other as it does `connect`.
    init(command: Command, sandbox: Bubblewrap?, isRegistered: Bool, app: Application, loop: EventLoop) {
        self.command = command
        self.sandbox = sandbox
        self.isRegistered = isRegistered
        self.app = app
        self.loop = loop
    }

    /// A worker may have work of its own, so it does not wait for a request.
    func start() throws {
        try loop.withLock {
            try state.withLock { $0.run = try $0.run ?? spawn() }
        }
    }

    @Sendable
    func handle(_ request: Request) async throws -> Reply? { try await session().handle(request) }

    /// An event at which the worker died, or that it was never handed, counts as missed.
    @Sendable
    func handle(_ event: RegisteredTopics.Event) async -> Bool {
        do {
            try await session().handleEvent(
                of: event.topic, from: event.sender, params: event.params, dropped: event.dropped)
            return true
        } catch {
            // What the worker said may quote the event.
            if !Task.isCancelled {
                Console.say("The worker failed at an event of \(event.topic) from \(event.sender).")
            }
            return error is ServiceError
        }
    }

    /// Ends the worker's input, and returns once its process has gone.
    func stop() async {
        let last = state.withLock { state in
            state.isStopped = true
            return state.run
        }
        guard let last else { return }
        // The answer to its last operation may be what the app was waiting for, and has not left yet.
        try? await loop.withTimeout(Self.grace) { try await last.session.drainOutput() }
        last.session.closeOutput()
        let deadline = Task(executorPreference: loop) { [loop] in
            try await loop.sleep(for: Self.grace)
            last.supervision.cancel()
        }
        await last.supervision.value
        deadline.cancel()
    }

    private func session() throws -> RPCSession {
        // The loop's lock comes first, since making a session takes it.
        try loop.withLock {
            try state.withLock { state in
                guard !state.isStopped else { throw AppKineticsError(.providerExited, "\(app.bundleID) is closing.") }
                do {
                    let run = try state.run ?? spawn()
                    state.run = run
                    return run.session
                } catch {
                    throw launchFailure(error)
                }
            }
        }
    }

    /// A caller gets the same code as from the broker, since it cannot know whether this process was running.
    private func launchFailure(_ cause: any Error) -> AppKineticsError {
        AppKineticsError(.launchFailed, "The worker of \(app.bundleID) did not run. \(cause)")
    }

    private func spawn() throws -> Run {
        let input = try Descriptor.pipe()
        let output = try Descriptor.pipe()
        // The session comes first, since it ends with its pipes if the worker cannot be started.
        let session = try RPCSession(
            for: app, reading: output.reader, writing: input.writer, isOutsider: !isRegistered,
            opensPaths: sandbox == nil,
            provision: { [app] service, _ in try Self.checkIsRegistered(service, for: app) },
            log: { Console.say("From the worker: \($0)") })
        var worker = command.working(input: input.reader, output: output.writer)
        if sandbox != nil, LaunchedProgram(of: app.bundleID) == nil { worker.errors = try Self.pipeToStandardError() }
        let enclosure = try sandbox?.enclose(&worker)
        let child = try worker.start()
        return Run(
            session: session,
            supervision: Task(executorPreference: loop) { await self.supervise(child, in: enclosure, session) })
    }

    /// Whoever holds a terminal can read what is typed there, and with control characters can paint over a prompt.
    private static func pipeToStandardError() throws -> Descriptor {
        let pipe = try Descriptor.pipe()
        try startThread(named: "kinetics-errors") { [reader = pipe.reader] in
            var lines = LineSplitter(limit: Limits.appLogLineBytes)
            var block = [UInt8](repeating: 0, count: 4096)
            var count = 0
            repeat {
                count = (try? block.withUnsafeMutableBytes(reader.readSome)) ?? 0
                if count == 0 { lines.end() } else { lines.append(block[..<count]) }
                while let line = lines.next() {
                    try? Descriptor.standardError.write("worker: \(String(native: line.bytes).printable)\n")
                }
            } while count > 0
        }
        return pipe.writer
    }

    private func supervise(_ child: ChildProcess, in enclosure: Bubblewrap.Enclosure?, _ session: RPCSession) async {
        let exit = Task(executorPreference: loop) { [loop] in
            let status = (try? await child.wait(on: loop)) ?? child.reap()
            self.state.withLock { $0.run = nil }
            session.noteEndOfClient()
            return status
        }
        // A worker that has closed its output can answer nothing more, so it is ended if it does not go by itself.
        try? await session.waitForEndOfInput()
        let deadline = Task(executorPreference: loop) { [loop, wait = Task.isCancelled ? .zero : Self.grace] in
            try await loop.sleep(for: wait)
            exit.cancel()
        }
        session.closeOutput()
        let status = await exit.value
        deadline.cancel()
        let reason = await reason(for: status, in: enclosure, wasStopped: exit.isCancelled)
        if !state.value.isStopped { Console.say(reason.message) }
        let advice =
            LaunchedProgram(of: app.bundleID) == nil ? "" : "\nSee why with: appkinetics app logs \(app.bundleID)"
        session.endRequests(because: AppKineticsError(reason.code, reason.message + advice))
        try? await loop.withTimeout(state.value.isStopped ? Self.grace : nil) { try await session.finishOperations() }
        session.end(because: reason)
    }

    private func reason(for status: ExitStatus, in enclosure: Bubblewrap.Enclosure?, wasStopped: Bool) async
        -> AppKineticsError
    {
        do {
            try await enclosure?.checkHasRun(after: status, on: loop)
        } catch {
            return launchFailure(error)
        }
        if wasStopped, !state.value.isStopped {
            return AppKineticsError(
                .providerExited,
                "The worker of \(app.bundleID) closed its standard output, so it was told to stop, and \(status).")
        }
        let fault = try? await command.scriptFault(after: status)
        return AppKineticsError(
            .providerExited, "The worker of \(app.bundleID) \(status).\(fault.map { "\n\($0)" } ?? "")")
    }

    /// `serve` provides the registered services for every run of the worker, so there is nothing more to do.
    private static func checkIsRegistered(_ service: ServiceKey, for app: Application) throws {
        guard !app.registeredServices.contains(service) else { return }
        throw AppKineticsError(
            .serviceNotFound,
            "A worker provides its registered services. Add this one with: appkinetics app register --bundle-id \(app.bundleID) --provides \(service)"
        )
    }
}
