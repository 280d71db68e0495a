import AppKinetics
import Glibc
import KineticsBridge
import KineticsProtocol
import KineticsSystem

/// Where the commands of handlers and workers reach the app that `serve` has open. Each gets a session of the worker
/// protocol, after one line of greeting.
///
/// It lets in only this process's descendants. An inherited descriptor would prove the same, but Python, Node and Go
/// close those when they start a program.
struct ServeSocket: Sendable {
    struct Greeting: Codable {
        let bundleID: String
        /// The folder of the broker's sockets. A command that is meant for another home opens the app by itself.
        let home: String
        /// The error with which the command must fail.
        let refusal: Value?
    }

    /// It follows the last answer of a session that was not cut short. No line of JSON holds one.
    static let endMark: UInt8 = 0

    /// How long to wait for descriptors to come free.
    private static let retryInterval: Duration = .milliseconds(100)

    private let path: String
    private let listener: Descriptor
    private let bundleID: String
    private let invocation: Invocation

    /// Commands that come before `startAccepting` wait for it.
    init(for bundleID: String, _ invocation: Invocation) throws {
        // The work folder would not do, since the broker removes that whenever the connection drops.
        let parent = try invocation.home.volatileFolder() + "/commands"
        Self.removeLeftovers(in: parent)
        let folder = "\(parent)/\(ProcessID.current?.fileName ?? "unknown")"
        try Files.makeFolder(folder)
        path = folder + "/serve.sock"
        listener = try UnixSocket.listen(at: path)
        self.bundleID = bundleID
        self.invocation = invocation
    }

    var folder: String { Path.parent(of: path) }

    func remove() { try? Files.remove(folder) }

    /// The same command, with the variables by which its own commands find this socket.
    func announced(to command: Command) -> Command {
        var command = command
        command.environment[LaunchEnvironment.serveApp] = bundleID
        command.environment[LaunchEnvironment.serveSocket] = path
        return command
    }

    /// Cancelling the task ends every session.
    func startAccepting(for app: Application) -> Task<Void, Never> {
        Task(executorPreference: invocation.loop) { await acceptAll(for: app) }
    }

    /// A process that was killed has left its socket.
    private static func removeLeftovers(in parent: String) {
        for name in (try? Files.list(parent)) ?? [] where ProcessID(fileName: name)?.isRunning == false {
            try? Files.remove("\(parent)/\(name)")
        }
    }

    private func acceptAll(for app: Application) async {
        await withTaskGroup(of: Void.self) { sessions in
            var started = 0
            while let socket = try? await acceptDescendant() {
                // A session that fails has closed its socket, which is how its command hears of it.
                sessions.addTask { try? await serve(socket, as: app) }
                started += 1
                if started >= Limits.commandsPerServe { await sessions.next() }
            }
        }
    }

    /// It throws only when it is cancelled.
    private func acceptDescendant() async throws -> Descriptor {
        while true {
            do {
                try await invocation.loop.ready(listener, for: .readable)
                guard let socket = try ignoring(EAGAIN, body: { try UnixSocket.accept(from: listener) }) else {
                    continue
                }
                if let pid = try? UnixSocket.peerOfSameUser(socket), ProcessID.isDescendant(pid) { return socket }
            } catch {
                try await invocation.loop.sleep(for: Self.retryInterval)
            }
        }
    }

    private func serve(_ socket: Descriptor, as app: Application) async throws {
        defer { UnixSocket.shutDown(socket) }
        UnixSocket.refuseDescriptors(on: socket)
        let writer = try socket.duplicate()
        // A block shuts a command out, wherever it was started.
        let block = app.restriction.flatMap { $0.code == .blocked ? $0 : nil }
        let greeting = Greeting(
            bundleID: bundleID, home: try invocation.home.run, refusal: block.map { RPCError($0).value })
        try socket.write(Array("\(try Value(encoding: greeting))\n".utf8))
        guard block == nil else { return }

        let session = try RPCSession(
            for: app, reading: socket, writing: writer, isOutsider: true, opensPaths: false,
            adding: Operation.uploads + Operation.forCommands(of: OpenedApp(app: app, invocation: invocation)),
            provision: { _, _ in throw Self.providesAlready }, log: { Console.say("From a command: \($0)") })
        let gone = AppKineticsError(.providerExited, "A command of \(bundleID) has ended.")
        defer { session.end(because: gone) }
        try await withThrowingTaskGroup(of: Void.self) { endings in
            endings.addTask {
                try await session.finishAtEndOfInput(because: gone)
                try await session.finishOutput(with: Self.endMark)
            }
            // A command that has gone waits for nothing, so its operations are cancelled.
            endings.addTask { try await session.waitForEndOfOutput() }
            defer { endings.cancelAll() }
            try await endings.next()
        }
    }

    private static let providesAlready: AppKineticsError = AppKineticsError(
        .notAllowed,
        "This command goes through the app's serve, which provides its services. Add one with: appkinetics app register --provides"
    )
}
