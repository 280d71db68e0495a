import KineticsModel

/// Explains why a script did not run. The kernel's own error misleads: it reports a missing interpreter as a missing script.
package enum Script {
    /// The kernel reads no more of a `#!` line.
    private static let headBytes: Int = 256

    /// What is wrong with the first line of the executable file at `path`, and the fix. It reads the disk.
    ///
    /// Use it to explain a failure, and not to refuse a script. Some interpreters put up with a carriage return, and
    /// the system may have a handler for files without `#!`.
    package static func fault(at path: String) -> String? {
        guard Files.isExecutable(path), let head = try? readHead(of: path) else { return nil }
        let script = "The script \(path.quoted)"
        if head.starts(with: "\u{FEFF}#!".utf8) {
            return "\(script) has a byte order mark before its #! line. Save it as UTF-8 without one."
        }
        guard head.starts(with: "#!".utf8) else {
            let isBinary = head.contains(0)
            return isBinary ? nil : "\(script) does not start with a #! line. Add one, such as: #!/bin/sh"
        }
        let line = head.dropFirst(2).prefix { $0 != UInt8(ascii: "\n") }
        if line.last == UInt8(ascii: "\r") {
            return
                "\(script) has Windows line endings (CRLF), which spoil its #! line. Convert it with: sed -i 's/\\r$//' \(path.shellWord)"
        }
        let interpreter = String(native: line.split(whereSeparator: " \t".utf8.contains).first ?? [])
        if Files.isExecutable(interpreter) { return nil }
        return
            "\(script) names the interpreter \(interpreter.quoted), which is missing or not executable. Install it, or give its full path in the #! line."
    }

    static func readHead(of path: String) throws -> [UInt8] {
        let file = try Files.openRegularFile(path)
        var head = [UInt8](repeating: 0, count: headBytes)
        let count = try head.withUnsafeMutableBytes { try file.read(into: $0) }
        return Array(head.prefix(count))
    }
}
