import AppKinetics
import KineticsSystem

/// The other end of an `RPCSession`, for a command that has another process run its operations.
package final class RPCClient: Sendable {
    package typealias ProgressHandler = @Sendable (CallProgress) -> Void

    private struct Open {
        let method: String
        let onProgress: ProgressHandler?
        let finish: @Sendable (Result<Value, any Error>) -> Void
    }

    private struct State {
        var open: [Int: Open] = [:]
        var lastID: Int = 0
        var endReason: AppKineticsError?
    }

    /// If one of these gets no answer, another app may have got its request.
    private static let delivering: [String] = ["call", "send", "stream", "publish", "open"]
    /// The answer to a cancelled operation says whether its request was delivered, and is waited for so long.
    private static let cancellationPatience: Duration = .seconds(1)

    private let loop: EventLoop
    private let input: LoopBound<LineReader>
    private let output: RPCOutput
    private let state: Guarded<State> = Guarded(State())

    /// `loss` is the error for operations that are open when the other end goes, and for later ones.
    package init(over socket: Descriptor, on loop: EventLoop, loss: AppKineticsError) throws {
        self.loop = loop
        output = try loop.withLock { try RPCOutput(socket.duplicate(), on: loop) }
        // What a provider sends is within the limits already, however long it is as JSON.
        input = try loop.withLock { LoopBound(try LineReader(socket, on: loop, limit: Int(Int32.max)), on: loop) }
        input.withLock { input in
            input.onLine = { [weak self] in self?.receive($0.bytes) }
            input.onEnd = { [weak self] in self?.end(because: loss) }
        }
    }

    /// The other end cancels what is under way, and releases every handle.
    package func close() {
        input.withLock { $0.close() }
        output.close()
        end(because: AppKineticsError(wrapping: CancellationError()))
    }

    /// `onStart` gets the ID, with which another task can cancel the operation.
    @discardableResult
    package func run(
        _ method: String, _ arguments: Value = [:], onProgress: ProgressHandler? = nil,
        onStart: (Int) -> Void = { _ in }
    ) async throws -> Value {
        try Task.checkCancellation()
        let outcome = Promise<Value>()
        let id = start(arguments, as: Open(method: method, onProgress: onProgress) { outcome.resolve($0) })
        onStart(id)
        return try await withTaskCancellationHandler {
            try await outcome.uncancellableValue
        } onCancel: {
            Task(executorPreference: loop) { try await self.giveUp(id) }
        }
    }

    /// For a worker thread. The wait ends if `checkCancellation` throws.
    @discardableResult
    package func runBlocking(_ method: String, _ arguments: Value = [:], checkCancellation: () throws -> Void = {})
        throws
        -> Value
    {
        let bell = try Descriptor.pipe()
        let outcome = Guarded<Result<Value, any Error>?>(nil)
        let open = Open(method: method, onProgress: nil) { result in
            outcome.withLock { $0 = result }
            try? bell.writer.write([1])
        }
        _ = start(arguments, as: open)
        var rung: [UInt8] = [0]
        while true {
            if let result = outcome.value { return try result.get() }
            _ = try rung.withUnsafeMutableBytes {
                try bell.reader.readSome(into: $0, checkCancellation: checkCancellation)
            }
        }
    }

    package func cancel(_ id: Int) { output.cancel(id: id) }

    package func release(_ handle: Value) {
        output.write(.request(id: nil, method: "release", params: ["handle": handle]))
    }

    private func start(_ arguments: Value, as open: Open) -> Int {
        let (id, endReason) = state.withLock { state in
            state.lastID += 1
            if state.endReason == nil { state.open[state.lastID] = open }
            return (state.lastID, state.endReason)
        }
        if let endReason {
            open.finish(.failure(endReason))
        } else {
            output.write(.request(id: .integer(Int64(id)), method: open.method, params: arguments))
        }
        return id
    }

    private func giveUp(_ id: Int) async throws {
        cancel(id)
        try await loop.sleep(for: Self.cancellationPatience)
        if let open = take(id) { Self.abandon(open, because: AppKineticsError(wrapping: CancellationError())) }
    }

    private func receive(_ line: [UInt8]) {
        do {
            switch try RPCMessage(line: line) {
            case .answer(.integer(let id), let outcome): take(Int(id))?.finish(outcome.mapError(\.forClient))
            // A line was refused whole, and there is no telling whose it was.
            case .answer(_, .failure(let error)): end(because: AppKineticsError(wrapping: error.forClient))
            case .request(_, "progress", let note): pass(progress: note)
            case .answer, .request: break
            }
        } catch {
            end(because: AppKineticsError(wrapping: error.error.forClient))
        }
    }

    private func pass(progress note: Value) {
        guard let id = note["id"]?.integer, let open = state.withLock({ $0.open[Int(id)] }) else { return }
        open.onProgress?(CallProgress(fraction: note["fraction"]?.number ?? 0, message: note["message"]?.string ?? ""))
    }

    private func take(_ id: Int) -> Open? { state.withLock { $0.open.removeValue(forKey: id) } }

    private func end(because reason: AppKineticsError) {
        let unanswered = state.withLock { state in
            state.endReason = state.endReason ?? reason
            return exchange(&state.open, with: [:])
        }
        for open in unanswered.values { Self.abandon(open, because: reason) }
    }

    private static func abandon(_ open: Open, because reason: AppKineticsError) {
        open.finish(.failure(delivering.contains(open.method) ? reason.delivered(.unknown) : reason))
    }
}
