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

    /// Gets the number of bytes collected so far. Nothing more is read until it returns, so the program waits too.
    package typealias OutputPacer = @Sendable (Int) async throws -> Void

    private static let keptErrorBytes: Int = 16 << 10

    /// Runs the program to its end and collects what it prints. It does not wait for the program's own children.
    package func run(on loop: EventLoop, outputLimit: Int) async throws -> Outcome {
        try await run(on: loop, outputLimit: outputLimit) { _ in }
    }

    /// The same, where the output may have to wait for memory.
    package func run(on loop: EventLoop, outputLimit: Int, pacedBy pace: @escaping OutputPacer) async throws -> Outcome
    {
        var command = self
        let output = try Collector(keeping: .all(upTo: outputLimit), redirecting: &command.output)
        let errors = try Collector(keeping: .last(Self.keptErrorBytes), redirecting: &command.errors)
        let child = try command.start()
        command.output = nil
        command.errors = nil
        let status = try await withThrowingTaskGroup(of: Void.self) { readers in
            readers.addTask { try await output.collect(from: child, on: loop, pacedBy: pace) }
            readers.addTask { try await errors.collect(from: child, on: loop) { _ in } }
            let status = try await child.wait(on: loop)
            readers.cancelAll()
            do {
                try await readers.waitForAll()
            } catch let error as AppKineticsError where error.code == .cancelled {
                // A child of the program still holds the pipe.
            }
            return status
        }
        return Outcome(
            status: status, output: output.finish(),
            errors: String(decoding: errors.finish() ?? [], as: UTF8.self).trimmed)
    }
}

/// Keeps what comes down a pipe.
private final class Collector: Sendable {
    enum Keeping {
        case all(upTo: Int)
        case last(Int)
    }

    private static let blockBytes: Int = 64 << 10
    /// Few, so that a writer that never stops cannot keep the loop here.
    private static let blocksPerTurn: Int = 4
    /// The largest pipe that a program can ask for holds so many.
    private static let blocksInFullPipe: Int = 16

    private let reader: Descriptor
    private let keeping: Keeping
    /// Nil once more has come than may be kept.
    private let bytes: Guarded<[UInt8]?> = Guarded([])

    init(keeping: Keeping, redirecting writer: inout Descriptor?) throws {
        let pipe = try Descriptor.pipe()
        try pipe.reader.setNonblocking()
        self.keeping = keeping
        reader = pipe.reader
        writer = pipe.writer
    }

    /// Reads until the pipe ends. A child that prints too much, or that cannot be read any more, is killed.
    func collect(from child: ChildProcess, on loop: EventLoop, pacedBy pace: Command.OutputPacer) async throws {
        do {
            while let count = bytes.withLock({ $0?.count }) {
                try await pace(count)
                try await loop.ready(reader, for: .readable)
                guard read(blocks: Self.blocksPerTurn) else { return }
            }
            child.signal(SIGKILL)
        } catch {
            if !Task.isCancelled { child.signal(SIGKILL) }
            throw error
        }
    }

    /// All that was kept, with what a program that has ended left in the pipe.
    func finish() -> [UInt8]? {
        _ = read(blocks: Self.blocksInFullPipe)
        return bytes.withLock { $0.take() }
    }

    /// Returns whether more may come.
    private func read(blocks: Int) -> Bool {
        withUnsafeTemporaryAllocation(byteCount: Self.blockBytes, alignment: 1) { block in
            for _ in 0..<blocks {
                guard let count = try? reader.readSome(into: block) else { return true }
                guard count > 0 else { return false }
                keep(UnsafeRawBufferPointer(rebasing: block[..<count]))
            }
            return true
        }
    }

    private func keep(_ block: UnsafeRawBufferPointer) {
        bytes.withLock { bytes in
            guard let count = bytes.map({ $0.count + block.count }) else { return }
            if case .all(let limit) = keeping, count > limit {
                bytes = nil
                return
            }
            bytes?.append(contentsOf: block)
            if case .last(let limit) = keeping, count > limit { bytes?.removeFirst(count - limit) }
        }
    }
}
