import KineticsChannel
import KineticsProtocol
import KineticsSystem

/// Decodes a stream's items one at a time, in the task that reads them. Dropping it cancels the call.
final class StreamReader {
    private let stream: ReplyStream
    /// The message that is being read, and how far. It is nil once no item is left in it.
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    private var batch: ByteBuffer?
    #if !DEBUG
        @exclusivity(unchecked)
    #endif
    private var offset: Int = 0
    private var hasEnded: Bool = false

    init(of stream: ReplyStream) { self.stream = stream }

    deinit { stream.cancel() }

    var hasBufferedItem: Bool { batch != nil }

    /// Nil where the next item has to be fetched.
    func bufferedItem() throws -> Reply? {
        guard let batch else { return nil }
        do {
            try Task.checkCancellation()
            let params = try batch.withUnsafeBytes { bytes in
                var reader = CBORReader(UnsafeRawBufferPointer(rebasing: bytes[offset...]))
                defer { offset += reader.offset }
                return try reader.read()
            }
            if offset == batch.count { self.batch = nil }
            try stream.route.method?.checkItem(params: params)
            return Reply(params: params)
        } catch {
            throw abandon(because: error)
        }
    }

    /// Nil at the end.
    func fetchItem(isolation: isolated (any Actor)?) async throws -> Reply? {
        while !hasEnded {
            if Task.isCancelled { throw abandon(because: CancellationError()) }
            switch stream.call.withLock({ $0.nextStep() }) {
            case .items(let answer):
                if let item = try firstItem(of: answer) { return item }
            case .wait(let change):
                try? await change.value
            case .ended(let outcome):
                hasEnded = true
                try await stream.conclude(with: outcome)
            }
        }
        return nil
    }

    private func firstItem(of answer: Answer) throws -> Reply? {
        guard !answer.leases.isEmpty else {
            batch = answer.message.body.count > 0 ? answer.message.body : nil
            offset = 0
            return try bufferedItem()
        }
        do {
            let body = try MessageBody(answer.message, leases: answer.leases)
            try stream.route.method?.checkItem(params: body.params)
            return Reply(params: body.params, attachments: body.attachments)
        } catch {
            throw abandon(because: error)
        }
    }

    private func abandon(because error: any Error) -> AppKineticsError {
        batch = nil
        hasEnded = true
        stream.cancel()
        return AppKineticsError(wrapping: error).delivered(.yes)
    }
}
