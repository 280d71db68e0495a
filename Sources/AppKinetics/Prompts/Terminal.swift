import Glibc
import KineticsSystem

/// The process's controlling terminal, whatever its standard streams are.
///
/// The library has no signal handler that could turn echo back on. So while it reads, Ctrl-C and Ctrl-Z end the line
/// instead, and their signals are raised once the terminal is as it was.
package struct Terminal {
    private enum Input {
        case line(String)
        case end
        case interrupt
        case suspend
        /// The job was stopped from outside, and the shell has had the terminal since.
        case lost
    }

    /// Only SIGCONT announces that a job has the terminal again, and that signal is the host's, so the library looks.
    private static let checkInterval: Duration = .milliseconds(100)
    /// `_POSIX_VDISABLE`, which stands for no key.
    private static let noKey: cc_t = 0

    private let device: Descriptor

    package init() throws { device = try Files.open("/dev/tty", O_RDWR) }

    /// A background job that read the terminal would be stopped, so it counts as having none.
    package static var isAvailable: Bool { (try? Terminal()).map { tcgetpgrp($0.device.number) == getpgrp() } ?? false }

    package func show(_ text: String) throws { try device.write(text) }

    package func confirm(_ question: String) async throws -> Bool {
        ["y", "yes"].contains(try await ask("\(question) [y/N] ", isSecret: false)?.trimmed.lowercased())
    }

    /// Reads one line. Nil at the end of input, or on Ctrl-C. A job that was stopped asks again in the foreground.
    package func ask(_ question: String, isSecret: Bool) async throws -> String? {
        try await waitForForeground()
        // Taken once, since a shell need not put the settings back while the job is stopped.
        let original = try settings()
        while true {
            switch try await read(after: question, isSecret: isSecret, restoring: original) {
            case .line(let text): return text
            case .end: return nil
            case .interrupt:
                kill(0, SIGINT)
                return nil
            case .suspend: Self.stopJob()
            case .lost: break
            }
            try await waitForForeground()
        }
    }

    private func waitForForeground() async throws {
        while isInBackground { try await EventLoop.shared().sleep(for: Self.checkInterval) }
    }

    /// False once the terminal has hung up, so that using it then fails.
    private var isInBackground: Bool {
        let foreground = tcgetpgrp(device.number)
        return foreground > 0 && foreground != getpgrp()
    }

    private func read(after question: String, isSecret: Bool, restoring original: termios) async throws -> Input {
        var reading = Self.settingsForReading(from: original, isSecret: isSecret)
        try systemCall("use the terminal") { tcsetattr(device.number, TCSANOW, &reading) }
        var line: [UInt8] = []
        defer {
            if isStillSet(to: reading) {
                var original = original
                // Half a password must not be left for the shell to read.
                tcsetattr(device.number, line.isEmpty ? TCSAFLUSH : TCSANOW, &original)
                if isSecret || line.isEmpty { try? show("\n") }
            }
        }
        try show(question)
        var hasInput = false
        while !hasInput {
            hasInput = try await waitBrieflyForInput()
            guard isStillSet(to: reading) else { return .lost }
        }
        var buffer = [UInt8](repeating: 0, count: 4096)
        let count = (try? buffer.withUnsafeMutableBytes(device.readSome)) ?? 0
        line = Array(buffer[..<count])
        switch line.last {
        case 0x0A: return .line(String(native: line.dropLast()))
        case original[key: VINTR]: return .interrupt
        case original[key: VSUSP]: return .suspend
        default: return .end
        }
    }

    private func waitBrieflyForInput() async throws -> Bool {
        let loop = try EventLoop.shared()
        do {
            try await loop.withTimeout(Self.checkInterval) { [device] in try await loop.ready(device, for: .readable) }
            return true
        } catch let error as AppKineticsError where error.code == .timedOut {
            return false
        }
    }

    private func settings() throws -> termios {
        var settings = termios()
        try systemCall("use the terminal") { tcgetattr(device.number, &settings) }
        return settings
    }

    private func isStillSet(to wanted: termios) -> Bool {
        guard !isInBackground, let present = try? settings() else { return false }
        return present.c_lflag == wanted.c_lflag && present[key: VINTR] == wanted[key: VINTR]
    }

    private static func settingsForReading(from original: termios, isSecret: Bool) -> termios {
        var settings = original
        // The second end-of-line key works only with IEXTEN.
        settings.c_lflag |= tcflag_t(ICANON | IEXTEN)
        if isSecret { settings.c_lflag &= ~tcflag_t(ECHO | ECHONL) }
        settings.c_iflag |= tcflag_t(ICRNL)
        settings[key: VEOL] = original[key: VINTR]
        settings[key: VEOL2] = original[key: VSUSP]
        settings[key: VINTR] = noKey
        settings[key: VSUSP] = noKey
        return settings
    }

    /// Returns when the job is continued, or at once where it cannot be stopped.
    private static func stopJob() {
        var stop = sigset_t()
        sigemptyset(&stop)
        sigaddset(&stop, SIGTSTP)
        var previous = sigset_t()
        pthread_sigmask(SIG_BLOCK, &stop, &previous)
        kill(0, SIGTSTP)
        // Unblocking has this thread take the signal if no other has, so that it cannot run on and turn echo off.
        pthread_sigmask(SIG_UNBLOCK, &stop, nil)
        pthread_sigmask(SIG_SETMASK, &previous, nil)
    }
}

extension termios {
    /// The key that has a function, such as `VINTR`.
    fileprivate subscript(key function: Int32) -> cc_t {
        get { withUnsafeBytes(of: c_cc) { $0[Int(function)] } }
        set { withUnsafeMutableBytes(of: &c_cc) { $0[Int(function)] = newValue } }
    }
}
