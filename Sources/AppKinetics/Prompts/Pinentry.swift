import Glibc
import KineticsProtocol
import KineticsSystem

/// Asks through GnuPG's pinentry, in the Assuan protocol.
struct Pinentry: Sendable {
    /// The low bits of GPG_ERR_CANCELED and GPG_ERR_NOT_CONFIRMED.
    private static let refusals: [Int] = [99, 114]
    /// pinentry gives up after a minute unless told otherwise. The delegate ends a prompt sooner than this, which
    /// removes only a window whose delegate has been killed.
    private static let timeout: Duration = Limits.person + .seconds(10)

    private var command: Command
    private let terminal: String?

    /// Nil where it is not installed, or has neither a display nor the terminal in `GPG_TTY` to appear on.
    init?(display: [String: String]) {
        guard let program = Path.program(named: Environment["APPKINETICS_PINENTRY"] ?? "pinentry") else { return nil }
        var environment = Environment.all
        for (name, value) in display where OpenChannel.displayVariables.contains(name) { environment[name] = value }
        command = Command([program], environment: environment)
        // After SIGTERM, pinentry-tty leaves echo off.
        command.stopSignal = SIGINT
        terminal = Environment["GPG_TTY"]
        guard terminal != nil || Environment.hasDisplay(in: command.environment) else { return nil }
    }

    /// Nil where the person cancels. It throws where pinentry could not show itself.
    func ask(_ prompt: Prompt, on loop: EventLoop) async throws -> String? {
        try await prompt.answer { try await show($0, on: loop) }
    }

    private func commands(for prompt: Prompt) -> [String] {
        var lines: [String] = []
        if let terminal {
            // A launched agent may have no locale, and without one pinentry-curses fails on a question with accents.
            let locale = Environment["LC_ALL"] ?? Environment["LC_CTYPE"] ?? Environment["LANG"] ?? "C.UTF-8"
            lines.append("OPTION ttyname=\(Self.escape(terminal))")
            lines.append("OPTION ttytype=\(Self.escape(Environment["TERM"] ?? "vt100"))")
            lines.append("OPTION lc-ctype=\(Self.escape(locale))")
        }
        lines.append("SETTIMEOUT \(Self.timeout.components.seconds)")
        lines += ["SETTITLE AppKinetics", "SETDESC \(Self.escape(prompt.message))", "SETPROMPT Password:"]
        if let problem = prompt.problem { lines.append("SETERROR \(Self.escape(problem))") }
        if prompt.kind == .newPassword { lines.append("SETREPEAT \(Prompt.repetition.message)") }
        lines.append(prompt.kind == .confirmation ? "CONFIRM" : "GETPIN")
        return lines
    }

    private func show(_ prompt: Prompt, on loop: EventLoop) async throws -> Prompt.Entry? {
        let lines = commands(for: prompt)
        var command = command
        command.input = try .inMemory(Array((lines.joined(separator: "\n") + "\n").utf8))
        let replies = try await command.run(on: loop, outputLimit: 16 << 10).output?.split(separator: 0x0A) ?? []
        // After the greeting, each line has one verdict, and only the last matters.
        let verdicts = replies.filter { $0.starts(with: "OK".utf8) || $0.starts(with: "ERR ".utf8) }.map {
            String(decoding: $0, as: UTF8.self)
        }
        let verdict = verdicts.dropFirst(lines.count).first ?? "no answer"
        if verdict.hasPrefix("OK") {
            let data = replies.filter { $0.starts(with: "D ".utf8) }.flatMap { $0.dropFirst(2) }
            // Some pinentries say OK to SETREPEAT and then ask only once.
            let wasRepeated = replies.contains { $0.starts(with: "S PIN_REPEATED".utf8) }
            return Prompt.Entry(text: String(native: Self.unescape(data)), wasRepeated: wasRepeated)
        }
        if let code = verdict.fields(separatedBy: " ").dropFirst().first.flatMap({ Int($0) }),
            Self.refusals.contains(code & 0xFFFF)
        {
            return nil
        }
        throw AppKineticsError(.general, "pinentry failed: \(verdict.quoted)")
    }

    /// A command may have 1,000 bytes. Of a longer text every line is kept, and the longest lose their ends.
    private static func escape(_ text: String) -> String {
        let lines = text.fields(separatedBy: "\n", keepingEmpty: true).map(\.printable)
        var escaped = escape(lines: lines)
        var width = 900
        while escaped.utf8.count > 900 {
            width = width * 9 / 10
            // So many lines cannot be shown at all.
            guard width > 20 else {
                return "The question is too long for this window. Cancel, and run it in a terminal."
            }
            let cut = lines.map {
                $0.unicodeScalars.count > width ? String($0.unicodeScalars.prefix(width)) + "..." : $0
            }
            escaped = escape(lines: cut + ["(Long lines are cut short. A terminal would show them whole.)"])
        }
        return escaped
    }

    private static func escape(lines: [String]) -> String {
        lines.map { $0.fields(separatedBy: "%", keepingEmpty: true).joined(separator: "%25") }.joined(separator: "%0A")
    }

    private static func unescape(_ bytes: [UInt8]) -> [UInt8] {
        let pieces = bytes.split(separator: UInt8(ascii: "%"), omittingEmptySubsequences: false)
        var unescaped = Array(pieces[0])
        for piece in pieces.dropFirst() {
            unescaped += [UInt8](hex: String(decoding: piece.prefix(2), as: UTF8.self)) ?? []
            unescaped += piece.dropFirst(2)
        }
        return unescaped
    }
}
