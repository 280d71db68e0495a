import KineticsSystem

/// Asks through the program in `APPKINETICS_ASKPASS`, which prints the answer, or cancels by a non-zero exit.
struct Askpass {
    /// A host that ignores SIGCHLD, or reaps all its children, takes their exit statuses away from the library. So a
    /// shell is the program's parent, and prints the status as a last line.
    private static let reportingStatus: String = #""$@"; printf '\n%d' "$?""#
    /// What a shell reports for a program that it could not execute or find.
    private static let failuresToRun: [Int] = [126, 127]

    let program: String

    /// Nil where the person cancels.
    func ask(_ prompt: Prompt) async throws -> String? {
        guard let path = Path.program(named: program) else { throw unusable("is not an executable program") }
        var command = Command(["/bin/sh", "-c", Self.reportingStatus, "askpass", path, prompt.line])
        command.wrapping = .child
        let outcome = try await command.run(on: EventLoop.shared(), outputLimit: 4096)
        guard let output = outcome.output, let end = output.lastIndex(of: 0x0A),
            let status = Int(String(decoding: output[(end + 1)...], as: UTF8.self))
        else { return nil }
        if Self.failuresToRun.contains(status) {
            let fault = try await Workers.run { _ in Script.fault(at: path) }
            throw unusable("could not be run, or lacks a command that it needs", fix: fault)
        }
        guard status == 0 else { return nil }
        // A script may print a file that an editor saved with a byte order mark or CRLF.
        let text = output.starts(with: [0xEF, 0xBB, 0xBF]) ? output.dropFirst(3) : output[...]
        return String(native: text.prefix { $0 != 0x0A && $0 != 0x0D })
    }

    private func unusable(_ trouble: String, fix: String? = nil) -> AppKineticsError {
        let cause = "APPKINETICS_ASKPASS names \(program.quoted), which \(trouble)."
        return AppKineticsError(.invalidArgument, "\(cause) \(fix ?? "Correct it, or unset it.")")
    }
}
