import KineticsSystem

/// How a process that waits for the delegate asks the person: by its own prompter, by its askpass program, or else on its terminal.
package struct WaitingPrompter: Sendable {
    /// Called when nobody can be asked, and the delegate waits for `appkinetics unlock`.
    package var onUnattended: (@Sendable () -> Void)? = {
        Log.note("Waiting for the password. Give it with: appkinetics unlock")
    }

    private let own: Prompter?
    /// A launched app has the broker's variable, which is no sign that anybody is waiting behind it.
    private let askpass: String? = Environment["APPKINETICS_LAUNCHED"] == nil ? Environment["APPKINETICS_ASKPASS"] : nil

    package init(own: Prompter? = nil) { self.own = own }

    package var canAsk: Bool { reach != .nobody }

    var reach: DelegateProtocol.Reach {
        own != nil ? .terminal : askpass != nil ? .askpass : Terminal.isAvailable ? .terminal : .nobody
    }

    /// Nil where the person cancels.
    func ask(_ prompt: Prompt) async throws -> String? {
        if let own { return try await own(prompt) }
        if let askpass { return try await Self.run(askpass, prompt) }
        let terminal = try Terminal()
        if prompt.kind == .confirmation { return try await terminal.confirm(prompt.line) ? "" : nil }
        var line = prompt.line
        while let text = try await terminal.ask(line + " ", isSecret: true) {
            guard prompt.kind == .newPassword else { return text }
            guard let repeated = try await terminal.ask("Type it again: ", isSecret: true) else { break }
            if repeated.utf8.elementsEqual(text.utf8) { return text }
            line = "The two did not match. \(prompt.message.printable)"
        }
        return nil
    }

    private static func run(_ program: String, _ prompt: Prompt) async throws -> String? {
        guard let path = Path.program(named: program) else {
            throw AppKineticsError(
                .invalidArgument,
                "APPKINETICS_ASKPASS names \(program.quoted), which is not an executable program. Correct it, or unset it."
            )
        }
        let outcome = try await Command([path, prompt.line]).run(on: EventLoop.shared(), outputLimit: 4096)
        guard outcome.status == .exited(0), let output = outcome.output else { return nil }
        // A script may print a file that an editor saved with a byte order mark or CRLF.
        let text = output.starts(with: [0xEF, 0xBB, 0xBF]) ? output.dropFirst(3) : output[...]
        return String(native: text.prefix { $0 != 0x0A && $0 != 0x0D })
    }
}
