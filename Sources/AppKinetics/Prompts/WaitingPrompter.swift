import KineticsSystem

/// How a process that waits for the delegate asks the person: by its own prompter, by its askpass program, or else on its terminal.
package struct WaitingPrompter: Sendable {
    /// Gets a sentence that says why this process waits, when it is not the one that asks the person.
    package var onWaiting: @Sendable (String) -> Void = Log.tell
    /// Gets true when a wait for the person's consent begins, and false when it ends.
    package var onConsentWait: @Sendable (Bool) -> Void = { _ in }

    private let own: Prompter?
    /// A launched app has the broker's variable, which is no sign that anybody is waiting behind it.
    private var askpass: String? = Environment["APPKINETICS_LAUNCHED"] == nil ? Environment["APPKINETICS_ASKPASS"] : nil

    package init(own: Prompter? = nil) { self.own = own }

    /// The same for a process that has turned out to be this app. One that a launched app has started is not launched itself.
    func serving(_ bundleID: String) -> WaitingPrompter {
        var prompter = self
        if !LaunchEnvironment.has(LaunchEnvironment.revision, for: bundleID) {
            prompter.askpass = Environment["APPKINETICS_ASKPASS"]
        }
        return prompter
    }

    package var canAsk: Bool { reach != .nobody }

    var isOwn: Bool { own != nil }

    var reach: DelegateProtocol.Reach {
        if isOwn { return .terminal }
        if askpass != nil { return .askpass }
        return Terminal.isAvailable ? .terminal : .nobody
    }

    /// For a password that is this process's own business, and not the delegate's.
    package func askForPassword(_ message: String, after problem: String?) async throws -> String {
        guard canAsk else {
            throw AppKineticsError(
                .promptCancelled,
                "A password is needed, and there is nowhere to ask. Run this in a terminal, or set APPKINETICS_ASKPASS."
            )
        }
        guard let password = try await ask(Prompt(kind: .password, message: message, problem: problem)) else {
            throw Prompt.cancellation
        }
        return password
    }

    /// Nil where the person cancels.
    func ask(_ prompt: Prompt) async throws -> String? {
        if let own { return try await own(prompt) }
        if let askpass { return try await Askpass(program: askpass).ask(prompt) }
        let terminal = try Terminal()
        if prompt.kind == .confirmation { return try await terminal.confirm(prompt.text) ? "" : nil }
        return try await prompt.answer { question in
            try await terminal.ask(question.text + " ", isSecret: true).map { Prompt.Entry(text: $0) }
        }
    }
}
