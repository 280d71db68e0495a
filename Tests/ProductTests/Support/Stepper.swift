import Foundation
import KineticsSystem

/// Holds a program that runs under `step-calls` before each system call that changes a file or sends a message.
final class Stepper {
    struct Call {
        let name: String
        /// A path to the file that its first argument stands for, where that is a descriptor.
        let file: String

        var isSync: Bool { name == "fsync" || name == "fdatasync" }
    }

    /// Goes before the program's path.
    let wrapper: [String]
    private let events: Descriptor
    private let orders: Descriptor
    private let lines: LineReader

    /// The program runs freely until the first `step`.
    init(in world: World) throws {
        let paths = ["events", "orders"].map { "\(world.folder)/\($0)-\(randomBytes(4).hex)" }
        for path in paths { try systemCall("make a pipe") { mkfifo(path, 0o600) } }
        wrapper = ["step-calls"] + paths
        events = try Files.open(paths[0], O_RDWR)
        orders = try Files.open(paths[1], O_RDWR)
        lines = LineReader(events)
    }

    /// Lets the program go on to its next call.
    func step() throws { try orders.write("s") }

    /// Lets the program go on without stopping again.
    func release() throws { try orders.write("r") }

    /// The call at which one of the programs is now held, or nil once `process` has ended.
    static func nextCall(of steppers: [Stepper], until process: RunningProcess) throws -> (
        stepper: Stepper, call: Call
    )? {
        let ready = try LineReader.awaitReadable([process.child.handle] + steppers.map(\.events), what: "a system call")
        guard !ready[0], let stepper = zip(steppers, ready.dropFirst()).first(where: \.1)?.0,
            let words = try stepper.lines.read(upTo: "\n")?.trimmed.fields(separatedBy: " ")
        else { return nil }
        return (stepper, Call(name: words[0], file: "/proc/\(words[1])/fd/\(words[2])"))
    }

    /// Steps until the program is held at a call that `isWanted`. False if `process` ends first.
    @discardableResult
    func advance(until process: RunningProcess, to isWanted: (Call) throws -> Bool) throws -> Bool {
        while let next = try Self.nextCall(of: [self], until: process) {
            if try isWanted(next.call) { return true }
            try step()
        }
        return false
    }

    /// Steps until the program is held at its call of this number, from 0. False if `process` ends first.
    @discardableResult
    func advance(until process: RunningProcess, toCall number: Int) throws -> Bool {
        var passed = 0
        return try advance(until: process) { _ in
            passed += 1
            return passed > number
        }
    }
}

extension World {
    /// Starts the command line, held before its first call.
    func startStepping(_ words: [String], input: String = "", variables: [String: String?] = [:]) throws -> (
        process: RunningProcess, stepper: Stepper
    ) {
        let stepper = try Stepper(in: self)
        try stepper.step()
        let command = stepper.wrapper + [Self.program("appkinetics")] + words
        return (try start(command, input: input, variables: variables), stepper)
    }
}
