import KineticsSystem

/// The options for one start of bubblewrap, with the descriptors that they name.
struct Options {
    private var words: [String] = []
    private var files: [Descriptor] = []

    mutating func add(_ more: [String]) { words += more }

    mutating func add(_ option: String, passing file: Descriptor, _ operands: String...) {
        words += [option, number(for: file)] + operands
    }

    /// They go in a file, since the value of a variable must not show among a process's arguments.
    mutating func wrap(_ command: inout Command, in bubblewrap: String) throws {
        let list = try Descriptor.inMemory(words.flatMap { try $0.cString().map(UInt8.init(truncatingIfNeeded:)) })
        command.words = [bubblewrap, "--args", number(for: list), "--"] + command.words
        command.extras = files
    }

    private mutating func number(for file: Descriptor) -> String {
        files.append(file)
        return String(Int(Command.firstExtraNumber) + files.count - 1)
    }
}
