import AppKinetics
import KineticsSystem

/// A bridge whose client speaks JSON-RPC over two pipes, one message a line.
package final class RPCSession: Sendable {
    /// What becomes of `provide`.
    package typealias Provision = @Sendable (ServiceKey, @escaping RequestHandler) async throws -> Void

    private let bridge: Bridge
    private let requests: OpenRequests
    private let input: LoopBound<LineReader>
    private let output: RPCOutput
    private let dispatcher: LoopBound<RPCDispatcher>
    private let inputEnded: Promise<Void>

    /// It makes its ends of the pipes non-blocking, so nobody else may share them. `log` gets no part of any line.
    package init(
        for app: Application, reading reader: Descriptor, writing writer: Descriptor, isOutsider: Bool,
        opensPaths: Bool = true, adding extra: [Operation] = [],
        provision: @escaping Provision, log: @escaping @Sendable (String) -> Void
    ) throws {
        let loop = app.session.loop
        let inputEnded = Promise<Void>()
        let output = try loop.withLock { try RPCOutput(writer, on: loop) }
        let requests = OpenRequests(client: output)
        let bridge = Bridge(
            for: app, isOutsider: isOutsider, opensPaths: opensPaths,
            adding: Operation.answering(requests, provision: provision) + extra)
        let parts = try loop.withLock {
            let input = try LineReader(reader, on: loop)
            let dispatcher = RPCDispatcher(
                bridge: bridge, requests: requests, input: input, output: output, on: loop, log: log)
            input.onLine = dispatcher.receive
            input.onEnd = { inputEnded.succeed(()) }
            return (input: LoopBound(input, on: loop), dispatcher: LoopBound(dispatcher, on: loop))
        }
        self.bridge = bridge
        self.requests = requests
        self.output = output
        self.inputEnded = inputEnded
        input = parts.input
        dispatcher = parts.dispatcher
    }

    package func handle(_ request: Request) async throws -> Reply? {
        try await requests.handle(request, through: bridge)
    }

    /// Returns once the client has answered that it is done with the event.
    package func handleEvent(of topic: String, from sender: String, params: Value, dropped: Int) async throws {
        let arguments: Value = [
            "sender": .string(sender), "topic": .string(topic), "params": params, "dropped": .integer(Int64(dropped)),
        ]
        try await requests.ask("event", arguments, about: nil)
    }

    /// Requests that the client has not answered fail with `reason`, and so do later ones.
    package func endRequests(because reason: AppKineticsError) { requests.end(because: reason) }

    /// Returns once every line that the client has written is taken. Only one task may wait.
    package func waitForEndOfInput() async throws { try await inputEnded.value }

    /// Returns once nothing more can be written to the client. Only one task may wait.
    package func waitForEndOfOutput() async throws { try await output.ended.value }

    /// Waits for the client's last line, fails the requests that it has not answered, and finishes its operations.
    package func finishAtEndOfInput(because reason: AppKineticsError) async throws {
        try await waitForEndOfInput()
        endRequests(because: reason)
        try await finishOperations()
    }

    /// The client's process has ended. What it has written still counts, and nothing more is written to it.
    package func noteEndOfClient() {
        output.close()
        dispatcher.withLock { $0.noteEndOfClient() }
    }

    /// Returns once every line for the client has left, or has been dropped.
    package func drainOutput() async throws { try await output.wait(untilQueuedIsAtMost: 0) }

    package func finishOutput(with mark: UInt8) async throws {
        output.write(bytes: [mark])
        try await drainOutput()
    }

    /// The client sees the end of its input.
    package func closeOutput() { output.close() }

    /// Lets the operations that were asked for finish, and their answers leave. Those that wait for a sequence end at
    /// once.
    package func finishOperations() async throws {
        let idle = Promise<Void>()
        let subscription = dispatcher.withLock { dispatcher in
            dispatcher.cancelOperations { $0 == "next" }
            let check = { if dispatcher.isIdle { idle.succeed(()) } }
            check()
            return dispatcher.endings.subscribe(check)
        }
        defer { dispatcher.loop.withLock { subscription.cancel() } }
        try await idle.value
        try await drainOutput()
    }

    /// Requests that are not answered fail with `reason`, and operations under way are cancelled.
    package func end(because reason: AppKineticsError) {
        input.withLock { $0.close() }
        output.close()
        dispatcher.withLock { $0.cancelOperations { _ in true } }
        requests.end(because: reason)
        bridge.handles.releaseAll()
    }
}
