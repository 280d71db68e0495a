import AppKinetics
import KineticsProtocol
import KineticsSystem

/// The lines that go to a client. Requests wait while it is behind, and answers never do, since a client that waits for
/// one may read nothing else.
final class RPCOutput: Sendable {
    private final class State {
        let writer: LineWriter
        var waiters: [Promise<Void>] = []

        init(_ writer: LineWriter) { self.writer = writer }
    }

    /// A request is written only while less than this waits.
    private static let requestBacklogBytes: Int = 256 << 10

    /// Kept once it is closed, or its reader has gone.
    let ended: Promise<Void>
    private let state: LoopBound<State>
    private let requests: Turnstile = Turnstile()

    /// Call it under the loop's lock.
    init(_ pipe: Descriptor, on loop: EventLoop) throws {
        let state = State(try LineWriter(pipe, on: loop))
        let ended = Promise<Void>()
        self.ended = ended
        state.writer.onProgress = { [unowned state] in
            if !state.writer.isOpen { ended.succeed(()) }
            for waiter in exchange(&state.waiters, with: []) { waiter.succeed(()) }
        }
        self.state = LoopBound(state, on: loop)
    }

    deinit { close() }

    var queuedBytes: Int { state.withLock { $0.writer.queuedBytes } }

    func ask(_ method: String, _ arguments: Value, id: Int) async throws {
        let message = RPCMessage.request(id: .integer(Int64(id)), method: method, params: arguments)
        // Handlers run on the loop's thread, so none can come between the look and the write.
        if requests.isEmpty, queuedBytes <= Self.requestBacklogBytes, message.isShort {
            write(message)
            return
        }
        try await requests.pass {
            try await wait(untilQueuedIsAtMost: Self.requestBacklogBytes)
            await send(message)
        }
    }

    func cancel(id: Int) { write(.request(id: nil, method: "cancel", params: ["id": .integer(Int64(id))])) }

    /// For a message that may be long.
    func send(_ message: RPCMessage) async {
        guard !message.isShort else { return write(message) }
        let line = Promise<[UInt8]>()
        Workers.submit { line.succeed(message.line) }
        if let line = try? await line.uncancellableValue { state.withLock { $0.writer.write(line) } }
    }

    func write(_ message: RPCMessage) { write(bytes: message.line) }

    func write(bytes: [UInt8]) { state.withLock { $0.writer.write(bytes) } }

    func wait(untilQueuedIsAtMost bytes: Int) async throws {
        while let progress = nextProgress(ifQueuedIsOver: bytes) {
            // A client that never reads makes no progress, so waits that are given up would pile up.
            defer { state.withLock { $0.waiters.removeAll { $0 === progress } } }
            try await progress.value
        }
    }

    func close() {
        state.withLock { state in
            state.writer.close()
            state.writer.onProgress = nil
        }
    }

    private func nextProgress(ifQueuedIsOver bytes: Int) -> Promise<Void>? {
        state.withLock { state in
            guard state.writer.queuedBytes > bytes else { return nil }
            let progress = Promise<Void>()
            state.waiters.append(progress)
            return progress
        }
    }
}
