import Glibc
import KineticsSystem

/// The process's controlling terminal, whatever its standard streams are.
package struct Terminal {
    private let device: Descriptor

    package init() throws { device = try Files.open("/dev/tty", O_RDWR) }

    /// A background job that read the terminal would be stopped, so it counts as having none.
    package static var isAvailable: Bool { (try? Terminal()).map { tcgetpgrp($0.device.number) == getpgrp() } ?? false }

    package func show(_ text: String) throws { try device.write(text) }

    package func confirm(_ question: String) async throws -> Bool {
        ["y", "yes"].contains(try await ask("\(question) [y/N] ", isSecret: false)?.trimmed.lowercased())
    }

    /// Reads one line. Nil at the end of input, or on Ctrl-C.
    package func ask(_ question: String, isSecret: Bool) async throws -> String? {
        var original = termios()
        try systemCall("use the terminal") { tcgetattr(device.number, &original) }
        // The library has no signal handler that could turn echo back on, so Ctrl-C ends the line instead, and its
        // signal is raised once the terminal is as it was.
        var quiet = original
        quiet.c_lflag = (quiet.c_lflag | tcflag_t(ICANON)) & ~tcflag_t(ISIG | (isSecret ? ECHO | ECHONL : 0))
        quiet.c_iflag |= tcflag_t(ICRNL)
        let interrupt = withUnsafeMutableBytes(of: &quiet.c_cc) { characters in
            characters[Int(VEOL)] = characters[Int(VINTR)]
            return characters[Int(VINTR)]
        }
        try systemCall("use the terminal") { tcsetattr(device.number, TCSANOW, &quiet) }
        var line = [UInt8](repeating: 0, count: 4096)
        var count = 0
        do {
            defer {
                // Half a password must not be left for the shell to read.
                tcsetattr(device.number, count == 0 ? TCSAFLUSH : TCSANOW, &original)
                if isSecret || count == 0 { try? show("\n") }
            }
            try show(question)
            try await EventLoop.shared().ready(device, for: .readable)
            count = (try? line.withUnsafeMutableBytes(device.readSome)) ?? 0
        }
        if count > 0, line[count - 1] == interrupt { kill(0, SIGINT) }
        return count > 0 && line[count - 1] == 0x0A ? String(native: line[..<(count - 1)]) : nil
    }
}
