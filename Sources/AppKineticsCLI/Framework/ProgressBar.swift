import Glibc
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// A provider's progress, as one line on the terminal of standard error.
final class ProgressBar: Sendable {
    private struct State {
        var fraction: Double?
        var message: String = ""
        var isOnScreen: Bool = false
        var isHidden: Bool = false
        var isDrawingDue: Bool = false
        var nextDrawing: Instant = .now
    }

    private static let erasure: String = "\r\u{1B}[K"
    private static let cells: Int = 20
    /// On a narrower terminal the message needs the room more than the bar does.
    private static let leastColumnsForBar: Int = 40

    private let loop: EventLoop
    private let state: Guarded<State> = Guarded(State())

    /// Nil where standard error is no terminal, or one that cannot erase a line.
    init?(on loop: EventLoop) {
        guard Descriptor.standardError.isTerminal, Environment["TERM"] != "dumb" else { return nil }
        self.loop = loop
    }

    /// The message is a peer's text.
    func update(fraction: Double, message: String) {
        state.withLock { state in
            state.fraction = fraction
            state.message = message
        }
        drawSoon()
    }

    /// Clears the line, and keeps it clear until `show`.
    func hide() {
        state.withLock { state in
            if state.isOnScreen { try? Descriptor.standardError.write(Self.erasure) }
            state.isOnScreen = false
            state.isHidden = true
        }
    }

    func show() {
        state.withLock { $0.isHidden = false }
        drawSoon()
    }

    private func drawSoon() {
        let due: Instant? = state.withLock { state in
            guard state.fraction != nil, !state.isDrawingDue else { return nil }
            state.isDrawingDue = true
            return state.nextDrawing
        }
        guard let due else { return }
        Task(executorPreference: loop) { [self] in
            try await loop.sleep(for: max(.zero, due - .now))
            draw()
        }
    }

    private func draw() {
        state.withLock { state in
            state.isDrawingDue = false
            state.nextDrawing = .now + Limits.progressInterval
            guard let fraction = state.fraction, !state.isHidden, !Self.isInBackground else { return }
            let line = Self.line(fraction: fraction, message: state.message, columns: Self.columns)
            try? Descriptor.standardError.write(Array((Self.erasure + line).utf8))
            state.isOnScreen = true
        }
    }

    /// A job in the background must not write over what the person is typing.
    private static var isInBackground: Bool {
        let foreground = tcgetpgrp(STDERR_FILENO)
        return foreground > 0 && foreground != getpgrp()
    }

    /// It is asked each time, since the window may have been resized.
    private static var columns: Int {
        var size = winsize()
        let isKnown = ioctl(STDERR_FILENO, UInt(TIOCGWINSZ), &size) == 0 && size.ws_col > 0
        return isKnown ? Int(size.ws_col) : 80
    }

    private static func line(fraction: Double, message: String, columns: Int) -> String {
        // The allowance keeps 0.29, which is a little less in binary, from showing as 28%.
        let percent = Int(fraction * 100 + 1e-9)
        let filled = percent * cells / 100
        let bar = "[\(String(repeating: "#", count: filled))\(String(repeating: "-", count: cells - filled))] "
        let padding = String(repeating: " ", count: 3 - String(percent).count)
        let text = "\(columns >= leastColumnsForBar ? bar : "")\(padding)\(percent)% \(message.printable)"
        // A line that wraps cannot be erased, and some terminals wrap as soon as the last column is written.
        var room = columns - 1
        let fitting = text.unicodeScalars.prefix { scalar in
            // Terminals disagree about widths, so each character from the first wide one on is given two columns.
            room -= scalar.value < 0x1100 ? 1 : 2
            return room >= 0
        }
        return String(String.UnicodeScalarView(fitting))
    }
}
