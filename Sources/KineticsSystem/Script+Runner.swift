extension Script {
    /// The interpreter that a script asks for.
    package enum Runner: Hashable, Sendable {
        case path(String)
        /// Whichever of that `Interpreter.family` the user's `PATH` or version manager picks.
        case family(String)
    }

    /// Nil where the file is no script. It reads the disk.
    package static func runner(of path: String) -> Runner? { (try? readHead(of: path)).flatMap(runner(inHead:)) }

    /// `head` is the start of the file.
    package static func runner(inHead head: [UInt8]) -> Runner? {
        guard head.starts(with: "#!".utf8) else { return nil }
        let lines = head.dropFirst(2).split(separator: UInt8(ascii: "\n"), omittingEmptySubsequences: false)
        var words = lines[0].split(whereSeparator: " \t\r\0".utf8.contains).map { String(native: $0) }[...]
        guard let program = words.popFirst() else { return nil }
        // Python's installers write this where the path of a virtual environment does not fit a #! line.
        if lines.count > 1, lines[1].starts(with: "'''exec' ".utf8) { return .family("python") }
        guard Path.name(of: program) == "env" else { return .path(program) }
        while let word = words.popFirst() {
            let name = word.hasPrefix("-S") ? String(word.dropFirst(2)) : word
            if ["-u", "--unset", "-C", "--chdir"].contains(name) {
                words = words.dropFirst()
            } else if !name.isEmpty, !name.hasPrefix("-"), !name.contains("=") {
                return name.contains("/") ? .path(name) : .family(Interpreter.family(of: name))
            }
        }
        return nil
    }
}
