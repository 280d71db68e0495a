import AppKinetics
import KineticsProtocol
import KineticsSystem

/// Sends each line that a handler prints as an item of its stream. While the caller gives no credit, nothing is read.
struct HandlerItems: Sendable {
    /// A line up to this long is parsed on the loop, in about the time that a trip to a worker takes.
    private static let shortLineBytes: Int = 16 << 10

    let request: Request
    let budget: OutputBudget
    let account: OutputBudget.Account
    /// A last line without a line feed. Whether it is whole depends on how the handler ends.
    private let unfinishedLine: Guarded<LineSplitter.Line?> = Guarded(nil)

    /// Runs the handler to its end, and sends all its items.
    func run(_ command: Command, on loop: EventLoop, sideReader: @escaping Command.SideReader) async throws
        -> Command.Outcome
    {
        let outcome = try await command.run(
            on: loop, sideReader: sideReader, waitingForChildren: Limits.handlerChildSilence
        ) { try await relay($0) }
        guard let line = unfinishedLine.value, !line.isBlank else { return outcome }
        // After a failure it may have broken off, and the start of a number is JSON too.
        if outcome.status == .exited(0) { try await send(line) }
        return outcome
    }

    private func relay(_ output: OutputPipe) async throws {
        var splitter = LineSplitter(limit: Limits.parameterJSONBytes)
        while let block = try await output.read() {
            splitter.append(block)
            try await sendLines(of: &splitter)
            try await budget.charge(splitter.heldBytes, to: account)
        }
        splitter.end()
        unfinishedLine.withLock { $0 = splitter.next() }
    }

    private func sendLines(of splitter: inout LineSplitter) async throws {
        while let line = splitter.next() {
            guard !line.isCut else {
                throw AppKineticsError(
                    .limitExceeded,
                    "\(Self.subject(line)) is longer than an item can be. It should print shorter lines, or leave large results in $APPKINETICS_OUTBOX."
                )
            }
            if !line.isBlank { try await send(line) }
            if line.bytes.count >= OutputBudget.freeBytes { budget.refund(account) }
        }
    }

    private func send(_ line: LineSplitter.Line) async throws {
        do {
            if line.bytes.count <= Self.shortLineBytes {
                try await request.yield(Self.item(in: line))
            } else {
                try await request.yield(Workers.run { _ in try Self.item(in: line) })
            }
        } catch let error as AppKineticsError where [.invalidParams, .limitExceeded].contains(error.code) {
            throw AppKineticsError(error.code, "\(Self.subject(line)) cannot be sent. \(error.message)")
        }
    }

    private static func item(in line: LineSplitter.Line) throws -> Value {
        do {
            return try JSONReader.read(line.bytes, source: "")
        } catch let error as AppKineticsError where error.code == .invalidArgument {
            // The reader has seen only this line, and so calls it the first.
            let cause = error.message.replacing("line 1, column", with: "column").replacing("at line 1, ", with: "")
            throw AppKineticsError(
                .general, "\(subject(line))\(cause) Each line must be one JSON value, with text in double quotes.")
        }
    }

    private static func subject(_ line: LineSplitter.Line) -> String { "Line \(line.number) of the handler's output" }
}
