import CLinux
import Glibc
import KineticsSystem

/// Gives a sandboxed program a terminal of its own, and passes text between that and the user's.
///
/// Whoever holds the user's terminal can read what is typed there at any time, as a password may be. This process reads
/// it only while it is in the foreground, and not in a pipeline, where another program may be asking for one.
final class TerminalRelay: Sendable {
    private struct State {
        /// The program's end, until the program has it.
        var inner: Descriptor?
        /// The user's modes, while this process has changed them.
        var saved: termios?
        var isEnded: Bool = false
    }

    /// How soon a change of the window's size, or a return to the foreground, is noticed.
    private static let milliseconds: Int32 = 100
    private static let lastOutput: Duration = .seconds(5)

    private let outer: Descriptor
    private let screen: Descriptor
    /// Whether keys go to the program as they are typed.
    private let isInteractive: Bool = Descriptor.standardInput.isTerminal && Descriptor.standardOutput.isTerminal
    private let passesInput: Bool
    private let state: Guarded<State>
    private let outputEnded: Promise<Void> = Promise()

    /// Nil unless the command has one of this process's standard streams that is a terminal.
    init?(for command: Command) throws {
        let streams = [command.output, command.errors, command.input].compactMap { $0 }
        guard let screen = streams.first(where: \.isTerminal) else { return nil }
        var ends: (outer: Int32, inner: Int32) = (-1, -1)
        try systemCall("make a terminal for the sandbox") { ak_open_terminal(screen.number, &ends.outer, &ends.inner) }
        self.screen = screen
        let kinds = try [Descriptor.standardOutput, .standardError].map { try $0.status().raw.st_mode & S_IFMT }
        passesInput = Descriptor.standardInput.isTerminal && !kinds.contains(S_IFIFO) && !kinds.contains(S_IFSOCK)
        outer = Descriptor(ends.outer, name: "the sandbox's terminal")
        state = Guarded(State(inner: Descriptor(ends.inner, name: outer.name)))
        var modes = termios()
        tcgetattr(ends.inner, &modes)
        // The user's terminal goes on turning line feeds into new lines, and unless keys pass at once it echoes too.
        modes.c_oflag &= ~tcflag_t(OPOST)
        if !isInteractive { modes.c_lflag &= ~tcflag_t(ECHO) }
        tcsetattr(ends.inner, TCSANOW, &modes)
    }

    func redirect(_ command: inout Command) {
        let inner = state.withLock { $0.inner.take() }
        if command.input?.isTerminal == true { command.input = passesInput ? inner : nil }
        if command.output?.isTerminal == true { command.output = inner }
        if command.errors?.isTerminal == true { command.errors = inner }
    }

    func start(onResize: @escaping @Sendable () -> Void) throws {
        try startThread(named: "kinetics-screen") { [self] in
            // Reading fails once nothing in the sandbox has its terminal open.
            try? screen.write(contentsOf: outer)
            outputEnded.succeed(())
        }
        guard passesInput else { return }
        try startThread(named: "kinetics-keys") { [self] in try? passInput(onResize: onResize) }
    }

    /// Waits for the rest of the output. Call it once the program has ended.
    func finish(on loop: EventLoop) async {
        try? await loop.withTimeout(Self.lastOutput) { [outputEnded] in try await outputEnded.value }
    }

    func restore() {
        state.withLock { state in
            state.isEnded = true
            guard var modes = state.saved.take(), isInForeground else { return }
            tcsetattr(STDIN_FILENO, TCSADRAIN, &modes)
        }
    }

    /// A terminal that does not control this process has no foreground to respect.
    private var isInForeground: Bool { [getpgrp(), -1].contains(tcgetpgrp(STDIN_FILENO)) }

    private func passInput(onResize: () -> Void) throws {
        var block = [UInt8](repeating: 0, count: 4096)
        while !state.value.isEnded {
            guard isInForeground else {
                poll(nil, 0, Self.milliseconds)
                continue
            }
            if isInteractive { passKeysAtOnce() }
            if ak_copy_terminal_size(screen.number, outer.number) { onResize() }
            var entry = pollfd(fd: STDIN_FILENO, events: Int16(POLLIN), revents: 0)
            guard poll(&entry, 1, Self.milliseconds) == 1, !state.value.isEnded else { continue }
            let count = try? block.withUnsafeMutableBytes(Descriptor.standardInput.readSome)
            // The program's terminal makes the end of its input from the same key as the user's did.
            if let count { try outer.write(count == 0 ? [0x04] : Array(block[..<count])) }
            if entry.revents & Int16(POLLHUP | POLLERR | POLLNVAL) != 0 { return }
        }
    }

    /// The keys that interrupt and stop still work, whatever the program does. A shell puts its own modes back when this
    /// process is stopped, so they are looked at each time.
    private func passKeysAtOnce() {
        state.withLock { state in
            var modes = termios()
            guard !state.isEnded, tcgetattr(STDIN_FILENO, &modes) == 0, modes.c_lflag & tcflag_t(ICANON) != 0 else {
                return
            }
            state.saved = state.saved ?? modes
            let output = modes.c_oflag
            cfmakeraw(&modes)
            modes.c_lflag |= tcflag_t(ISIG)
            modes.c_oflag = output
            tcsetattr(STDIN_FILENO, TCSANOW, &modes)
        }
    }
}
