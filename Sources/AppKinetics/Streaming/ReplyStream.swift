import KineticsChannel
import KineticsSystem

/// The items with which a provider answers a call, in order and each once, through broker restarts too.
///
/// ```swift
/// let lines = try await app.stream("com.example.logs", service: "com.example.log", method: "follow")
/// for try await line in lines { print(line.params) }
/// ```
///
/// The provider waits while the reader is behind. Leaving the loop, or dropping the stream unread, cancels the
/// provider's handler. An error is thrown after the items that came before it. A stream can be read only once.
public final class ReplyStream: AsyncSequence, Sendable {
    /// Reads the items.
    public struct AsyncIterator: AsyncIteratorProtocol {
        /// Nil where the stream already has a reader.
        fileprivate let reader: StreamReader?

        /// Whether `next` is sure to return without waiting.
        package var hasBufferedItem: Bool { reader?.hasBufferedItem == true }

        public mutating func next() async throws -> Reply? { try await next(isolation: nil) }

        public mutating func next(isolation actor: isolated (any Actor)?) async throws -> Reply? {
            guard let reader else {
                throw AppKineticsError(.invalidArgument, "A stream can be read only once. Ask for another.")
                    .delivered(.yes)
            }
            if let item = try reader.bufferedItem() { return item }
            return try await reader.fetchItem(isolation: actor)
        }
    }

    let call: LoopBound<StreamCall>
    let route: KnownRoute
    private let calls: Calls
    private let progress: ProgressRelay?
    private let hasReader: Guarded<Bool> = Guarded(false)
    private let finalReply: Guarded<Reply?> = Guarded(nil)

    init(of call: LoopBound<StreamCall>, on route: KnownRoute, progress: ProgressRelay?, calls: Calls) {
        self.call = call
        self.route = route
        self.progress = progress
        self.calls = calls
    }

    deinit { cancel() }

    /// What the handler returned after its last item. It is nil until a loop has run to the end.
    public var reply: Reply? { finalReply.value }

    public func makeAsyncIterator() -> AsyncIterator {
        let isFirst = hasReader.withLock { !exchange(&$0, with: true) }
        return AsyncIterator(reader: isFirst ? StreamReader(of: self) : nil)
    }

    func cancel() { call.withLock { $0.cancel() } }

    /// Throws the error that the call ended with.
    func conclude(with outcome: Result<Answer, any Error>) async throws {
        await progress?.finish()
        let reply = try calls.reply(from: outcome.get(), on: route)
        finalReply.withLock { $0 = reply }
    }
}
