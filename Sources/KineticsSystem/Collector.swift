import Glibc

/// Keeps what comes down a pipe.
final class Collector: Sendable {
    enum Keeping {
        case all(upTo: Int)
        case last(Int)
        case nothing
    }

    private static let blockBytes: Int = 64 << 10
    /// Few, so that a writer that never stops cannot keep the loop here.
    private static let blocksPerTurn: Int = 4
    /// The largest pipe that a program can ask for holds so many.
    private static let blocksInFullPipe: Int = 16

    private let reader: Descriptor
    private let keeping: Keeping
    private let listener: Command.SideReader?
    /// Nil once more has come than may be kept.
    private let bytes: Guarded<[UInt8]?> = Guarded([])

    init(keeping: Keeping, passingTo listener: Command.SideReader? = nil, redirecting writer: inout Descriptor?) throws
    {
        let pipe = try Descriptor.pipe()
        try pipe.reader.setNonblocking()
        self.keeping = keeping
        self.listener = listener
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
        listener?(block)
        if case .nothing = keeping { return }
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
