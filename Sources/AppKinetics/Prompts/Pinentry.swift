import KineticsSystem
import KineticsWire

/// Asks through GnuPG's pinentry, in the Assuan protocol.
struct Pinentry: Sendable {
    /// The low bits of GPG_ERR_CANCELED and GPG_ERR_NOT_CONFIRMED.
    private static let refusals: [Int] = [99, 114]

    private var command: Command
    private let terminal: String?

    /// Nil where it is not installed, or has neither a display nor the terminal in `GPG_TTY` to appear on.
    init?(display: [String: String]) {
        guard let program = Path.program(named: Environment["APPKINETICS_PINENTRY"] ?? "pinentry") else { return nil }
        command = Command(
            [program],
            environment: Environment.all.merging(display.filter { OpenChannel.displayVariables.contains($0.key) }) {
                $1
            })
        terminal = Environment["GPG_TTY"]
        guard terminal != nil || Environment.hasDisplay(in: command.environment) else { return nil }
    }

    /// Nil where the person cancels. It throws where pinentry could not show itself.
    func ask(_ prompt: Prompt, on loop: EventLoop) async throws -> String? {
        var lines =
            terminal.map {
                ["OPTION ttyname=\(Self.escape($0))", "OPTION ttytype=\(Self.escape(Environment["TERM"] ?? "vt100"))"]
            } ?? []
        lines += ["SETTITLE AppKinetics", "SETDESC \(Self.escape(prompt.message))", "SETPROMPT Password:"]
        lines += prompt.problem.map { ["SETERROR \(Self.escape($0))"] } ?? []
        lines += prompt.kind == .newPassword ? ["SETREPEAT Type it again:"] : []
        lines.append(prompt.kind == .confirmation ? "CONFIRM" : "GETPIN")
        var command = command
        command.input = try .inMemory(Array((lines.joined(separator: "\n") + "\n").utf8))
        let replies = try await command.run(on: loop, outputLimit: 16 << 10).output?.split(separator: 0x0A) ?? []
        // After the greeting, each line has one verdict, and only the last matters.
        let verdicts = replies.filter { $0.starts(with: "OK".utf8) || $0.starts(with: "ERR ".utf8) }.map {
            String(decoding: $0, as: UTF8.self)
        }
        let verdict = verdicts.dropFirst(lines.count).first ?? "no answer"
        if verdict.hasPrefix("OK") {
            return String(
                native: Self.unescape(replies.filter { $0.starts(with: "D ".utf8) }.flatMap { $0.dropFirst(2) }))
        }
        if let code = verdict.fields(separatedBy: " ").dropFirst().first.flatMap({ Int($0) }),
            Self.refusals.contains(code & 0xFFFF)
        {
            return nil
        }
        throw AppKineticsError(.general, "pinentry failed: \(verdict.quoted)")
    }

    /// A line may have 1,000 bytes.
    private static func escape(_ text: String) -> String {
        let escaped = text.printable.fields(separatedBy: "%", keepingEmpty: true).joined(separator: "%25")
        return escaped.utf8.count <= 900
            ? escaped : escape(String(text.unicodeScalars.dropLast(text.unicodeScalars.count / 4)))
    }

    private static func unescape(_ bytes: [UInt8]) -> [UInt8] {
        let pieces = bytes.split(separator: UInt8(ascii: "%"), omittingEmptySubsequences: false)
        return Array(pieces[0])
            + pieces.dropFirst().flatMap {
                ([UInt8](hex: String(decoding: $0.prefix(2), as: UTF8.self)) ?? []) + $0.dropFirst(2)
            }
    }
}
