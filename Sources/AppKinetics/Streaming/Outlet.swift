import KineticsChannel
import KineticsSystem

/// How a handler sends what comes before its reply. A request has one only if it asks for items or progress.
final class Outlet: Sendable {
    /// Wakes a task once the loop has written what it had.
    private final class FlushWaiter: Flushable {
        let flushed: Promise<Void> = Promise()

        func flush() { flushed.succeed(()) }
    }

    private enum Pause {
        /// The item is taken, and the handler waits for it to be written.
        case flush(Promise<Void>)
        case readiness(Promise<Void>)
    }

    private let channel: LoopBound<ProviderChannel>
    private let stream: LoopBound<OutgoingStream>?
    private let number: UInt64
    private let wantsProgress: Bool
    private let attachments: AttachmentPreparer

    init?(
        for request: IncomingMessage, isStream: Bool, on channel: ProviderChannel, attachments: AttachmentPreparer,
        loop: EventLoop
    ) {
        guard isStream || (request.wantsProgress && request.kind != .send) else { return nil }
        self.channel = LoopBound(channel, on: loop)
        self.attachments = attachments
        stream = isStream ? LoopBound(channel.openStream(for: request), on: loop) : nil
        number = request.id
        wantsProgress = request.wantsProgress
    }

    var isStream: Bool { stream != nil }

    func report(_ progress: CallProgress) {
        if wantsProgress { channel.withLock { $0.report(progress, for: number) } }
    }

    @inline(__always) func yield(_ item: Value) async throws {
        try await yield { try $0.offer(item) }
    }

    func yield(_ item: Value, with files: [Attachment], to consumer: String) async throws {
        let body = MessageBody(params: item, attachments: try await attachments.prepare(files, for: consumer))
        let message = try body.message(.items)
        try await yield { try $0.offer(message) }
    }

    @inline(__always) private func yield(by offer: (OutgoingStream) throws -> OutgoingStream.Offer) async throws {
        while let pause = try attempt(offer) {
            switch pause {
            case .flush(let flushed): return try await flushed.value
            case .readiness(let ready): try await wait(for: ready)
            }
        }
    }

    private func wait(for ready: Promise<Void>) async throws {
        do {
            try await ready.value
        } catch {
            stream?.withLock { $0.stopWaiting(for: ready) }
            throw error
        }
    }

    /// Nil where the item is taken and the handler may go straight on.
    private func attempt(_ offer: (OutgoingStream) throws -> OutgoingStream.Offer) throws -> Pause? {
        let loop = channel.loop
        return try stream?.withLock { stream in
            switch try offer(stream) {
            case .taken:
                return nil
            case .takenAndDue:
                // Any other thread writes for itself, as it drops the lock.
                guard loop.isOwnThread else { return nil }
                let waiter = FlushWaiter()
                loop.deferFlush(waiter)
                return .flush(waiter.flushed)
            case .mustWait:
                return .readiness(try stream.whenReady())
            }
        }
    }
}
