import Glibc
import KineticsModel

extension Command {
    package struct Outcome: Sendable {
        package let status: ExitStatus
        /// Nil where the program wrote more than was allowed, and was killed for it.
        package let output: [UInt8]?
        /// The end of its standard error.
        package let errors: String
    }

    /// Runs the program to its end and collects what it prints. It does not wait for the program's own children.
    package func run(on loop: EventLoop, outputLimit: Int) async throws -> Outcome {
        var command = self
        let output = try Collector(limit: outputLimit, redirecting: &command.output)
        let errors = try Collector(limit: 16 << 10, redirecting: &command.errors)
        let child = try command.start()
        (command.output, command.errors) = (nil, nil)
        defer { loop.withLock { (output.watch, errors.watch) = (nil, nil) } }
        do {
            try loop.withLock {
                try output.start(on: loop) { child.signal(SIGKILL) }
                try errors.start(on: loop) {}
            }
        } catch {
            child.signal(SIGKILL)
            child.reap()
            throw error
        }
        let status = try await child.wait(on: loop)
        return loop.withLock {
            output.drain()
            errors.drain()
            return Outcome(
                status: status, output: output.hasOverflowed ? nil : output.bytes,
                errors: String(decoding: errors.bytes, as: UTF8.self).trimmed)
        }
    }
}

/// Keeps the last `limit` bytes that come down a pipe.
private final class Collector {
    var watch: Watch?
    private(set) var bytes: [UInt8] = []
    private(set) var hasOverflowed: Bool = false
    private let reader: Descriptor
    private let limit: Int

    init(limit: Int, redirecting writer: inout Descriptor?) throws {
        let pipe = try Descriptor.pipe()
        try pipe.reader.setNonblocking()
        (reader, writer, self.limit) = (pipe.reader, pipe.writer, limit)
    }

    func start(on loop: EventLoop, onOverflow: @escaping () -> Void) throws {
        watch = try Watch(reader, for: .readable, on: loop) { _ in
            self.drain()
            if self.hasOverflowed { onOverflow() }
        }
    }

    /// Takes what a pipe can hold at most, so that a writer that never stops cannot keep this one here.
    func drain() {
        withUnsafeTemporaryAllocation(byteCount: 64 << 10, alignment: 1) { block in
            for _ in 0..<16 {
                guard let count = try? reader.readSome(into: block) else { return }
                guard count > 0 else {
                    watch = nil
                    return
                }
                bytes += block[..<count]
                guard bytes.count > limit else { continue }
                bytes = hasOverflowed || limit <= block.count ? bytes.suffix(min(limit, block.count)) : []
                hasOverflowed = true
            }
        }
    }
}
