import CLinux
import Glibc
import KineticsModel

/// A program's output, for one task to read as it comes. While that task does not read, the program waits.
///
/// The program's own children may hold the pipe open for ever, so it ends with what it held when the program ended, or
/// else once they have been silent for a while.
package final class OutputPipe: Sendable {
    private struct State {
        /// What is still to be read, once nothing more is waited for.
        var remainingBytes: Int?
        /// How long a silence may last, once only the program's children can write.
        var patience: Duration?
        var waiter: Promise<Void>?
    }

    private static let blockBytes: Int = 64 << 10

    private let reader: Descriptor
    private let loop: EventLoop
    private let state: Guarded<State> = Guarded(State())

    init(redirecting writer: inout Descriptor?, on loop: EventLoop) throws {
        let pipe = try Descriptor.pipe()
        try pipe.reader.setNonblocking()
        reader = pipe.reader
        writer = pipe.writer
        self.loop = loop
    }

    /// The next block, or nil at the end.
    package func read() async throws -> [UInt8]? {
        while true {
            // It waits even where there is something to read, so that a program that never stops cannot keep the loop.
            try await waitForOutputOrEnd()
            if let block = try ignoring(EAGAIN, body: readBlock) { return block.isEmpty ? nil : block }
        }
    }

    /// With `patience`, its children may go on writing until they close the pipe or are silent for so long.
    func noteEndOfProgram(waitingForChildren patience: Duration?) {
        if patience == nil { cut() }
        let waiter = state.withLock { state in
            state.patience = patience
            return state.waiter.take()
        }
        waiter?.succeed(())
    }

    private func cut() { state.withLock { $0.remainingBytes = max(0, Int(ak_unread_input(reader.number))) } }

    private func waitForOutputOrEnd() async throws {
        let woken = Promise<Void>()
        let now = state.withLock { state in
            state.waiter = woken
            return state
        }
        guard now.remainingBytes == nil else { return }
        let silence = Alarm(on: loop) { [self] in
            cut()
            woken.succeed(())
        }
        var watch: Watch? = try loop.withLock {
            if let patience = now.patience { silence.set(after: patience) }
            return try Watch(reader, for: [.readable, .edgeTriggered], on: loop) { _ in woken.succeed(()) }
        }
        defer {
            loop.withLock {
                silence.cancel()
                _ = watch.take()
            }
        }
        try await woken.value
    }

    private func readBlock() throws -> [UInt8] {
        try state.withLock { state in
            let size = min(Self.blockBytes, state.remainingBytes ?? .max)
            guard size > 0 else { return [] }
            let block = try [UInt8](unsafeUninitializedCapacity: size) { buffer, count in
                count = try reader.readSome(into: UnsafeMutableRawBufferPointer(start: buffer.baseAddress, count: size))
            }
            state.remainingBytes? -= block.count
            return block
        }
    }
}
