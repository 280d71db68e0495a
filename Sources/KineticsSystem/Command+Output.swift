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

    /// Gets each block that the program writes to descriptor `sideOutputNumber`, as it comes.
    package typealias SideReader = @Sendable (UnsafeRawBufferPointer) -> Void

    /// Runs the program to its end and collects what it prints. It does not wait for the program's own children.
    package func run(on loop: EventLoop, outputLimit: Int) async throws -> Outcome {
        try await run(on: loop, outputLimit: outputLimit, sideReader: nil) { _ in }
    }

    /// The same, where the output may have to wait for memory.
    package func run(on loop: EventLoop, outputLimit: Int, sideReader: SideReader?, pacedBy pace: @escaping OutputPacer)
        async throws -> Outcome
    {
        var command = self
        let output = try Collector(keeping: .all(upTo: outputLimit), redirecting: &command.output)
        let program = try RunningProgram(starting: &command, sideReader: sideReader)
        let ending = try await program.wait(on: loop) {
            try await output.collect(from: program.child, on: loop, pacedBy: pace)
        }
        return Outcome(status: ending.status, output: output.finish(), errors: ending.errors)
    }

    /// Runs the program to its end while `read` takes its output as it comes, so the outcome holds none. If `read`
    /// throws, the program is stopped. If it succeeds, its children may write on until they are silent for `patience`.
    package func run(
        on loop: EventLoop, sideReader: SideReader?, waitingForChildren patience: Duration? = nil,
        readingOutput read: @escaping @Sendable (OutputPipe) async throws -> Void
    ) async throws -> Outcome {
        var command = self
        let output = try OutputPipe(redirecting: &command.output, on: loop)
        let program = try RunningProgram(starting: &command, sideReader: sideReader)
        // Leaving this scope early cancels the wait, which stops the program and reaps it.
        async let waiting = {
            var hasSucceeded = false
            defer { output.noteEndOfProgram(waitingForChildren: hasSucceeded ? patience : nil) }
            let ending = try await program.wait(on: loop) {}
            hasSucceeded = ending.status == .exited(0)
            return ending
        }()
        try await read(output)
        let ending = try await waiting
        return Outcome(status: ending.status, output: [], errors: ending.errors)
    }
}

/// A started program, with the readers of its standard error and its side output.
private struct RunningProgram: Sendable {
    private static let keptErrorBytes: Int = 16 << 10

    let child: ChildProcess
    private let errors: Collector
    private let side: Collector?

    /// It takes the writing ends out of `command`, so that each pipe ends when the program closes it.
    init(starting command: inout Command, sideReader: Command.SideReader?) throws {
        errors = try Collector(
            keeping: .last(Self.keptErrorBytes), passingTo: command.errorReader, redirecting: &command.errors)
        side = try sideReader.map { try Collector(keeping: .nothing, passingTo: $0, redirecting: &command.sideOutput) }
        child = try command.start()
        command.output = nil
        command.errors = nil
        command.sideOutput = nil
        command.extras = []
    }

    /// `collectOutput` runs meanwhile, and is cancelled when the program ends.
    func wait(on loop: EventLoop, collectOutput: @escaping @Sendable () async throws -> Void) async throws
        -> (status: ExitStatus, errors: String)
    {
        let status = try await withThrowingTaskGroup(of: Void.self) { readers in
            readers.addTask(operation: collectOutput)
            readers.addTask { try await errors.collect(from: child, on: loop) { _ in } }
            if let side { readers.addTask { try await side.collect(from: child, on: loop) { _ in } } }
            let status = try await child.wait(on: loop)
            readers.cancelAll()
            do {
                try await readers.waitForAll()
            } catch let error as AppKineticsError where error.code == .cancelled {
                // A child of the program still holds the pipe.
            }
            return status
        }
        _ = side?.finish()
        return (status, String(decoding: errors.finish() ?? [], as: UTF8.self).trimmed)
    }
}
