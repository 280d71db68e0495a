import Glibc
import KineticsModel
import KineticsSystem

/// Standard output, whose reader may be slow, stopped or gone.
///
/// It is never made non-blocking, since other programs share it and would get errors. A worker waits for it instead.
enum StandardOutput {
    /// Keeps what follows a write that was given up on from landing in the middle of it.
    private static let turn: RecursiveLock = RecursiveLock()

    /// Waits for the reader without holding up the loop. Cancellation ends the wait at once.
    static func write(_ bytes: [UInt8]) async throws {
        try Task.checkCancellation()
        let written = Promise<Void>()
        Workers.submit { written.resolve(Result { try writeBlocking(bytes) }) }
        try await written.value
    }

    static func writeBlocking(_ bytes: [UInt8]) throws {
        try turn.withLock {
            var rest = bytes[...]
            while !rest.isEmpty {
                if let count = try ignoring(EAGAIN, body: { try writeSome(rest) }) {
                    rest = rest.dropFirst(count)
                } else {
                    // Another program that shares it has made it non-blocking.
                    var waiting = pollfd(fd: STDOUT_FILENO, events: Int16(POLLOUT), revents: 0)
                    try systemCall("write standard output") { poll(&waiting, 1, -1) }
                }
            }
        }
    }

    /// Runs `body`. If the reader goes meanwhile, it cancels `body` and fails as the next write would have.
    static func whileRead(on loop: EventLoop, _ body: @escaping @Sendable () async throws -> Void) async throws {
        let readerLeft = Guarded(false)
        let work = Task(executorPreference: loop, operation: body)
        let watching = Task(executorPreference: loop) {
            // Only an error or a hang-up ends this wait. It fails at once for a file, which has no reader to lose.
            try await loop.ready(.standardOutput, for: [])
            readerLeft.withLock { $0 = true }
            work.cancel()
        }
        defer { watching.cancel() }
        do {
            try await withTaskCancellationHandler {
                try await work.value
            } onCancel: {
                work.cancel()
            }
        } catch  where readerLeft.value {
            throw AppKineticsError(errno: EPIPE, "write standard output")
        }
    }

    private static func writeSome(_ bytes: ArraySlice<UInt8>) throws -> Int {
        try bytes.withUnsafeBytes { buffer in
            try systemCall("write standard output") { Glibc.write(STDOUT_FILENO, buffer.baseAddress, buffer.count) }
        }
    }
}
