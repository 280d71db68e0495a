import KineticsSystem

/// One question of a dialogue, with the prompts that show it.
///
/// It stays open while an answer is checked, so that one waiter's wrong password does not take away the prompt at
/// which somebody else is typing.
struct Question {
    /// Who can put a prompt to the person.
    enum Asker: Hashable {
        case waiter(Waiter.Ticket)
        /// The delegate itself, by its own prompter or else by pinentry.
        case delegate
    }

    /// Which waiters may answer. A password proves itself, but a new password or a "yes" does not.
    enum Audience: Equatable {
        case anyone
        /// The command line, and the waiter that has just given the right password.
        case trusted(proven: Waiter.Ticket?)

        func includes(_ waiter: Waiter) -> Bool {
            guard waiter.means != .nothing else { return false }
            guard case .trusted(let proven) = self else { return true }
            return waiter.isCommandLine || waiter.ticket == proven
        }
    }

    struct OpenPrompt {
        let number: Int
        let asker: Asker
        let since: Instant
    }

    struct Answer {
        let asker: Asker
        /// Nil where the person cancelled.
        let text: String?
    }

    var prompt: Prompt
    let audience: Audience
    /// False while the dialogue works on an answer.
    var isAwaited: Bool = true
    var openPrompts: [OpenPrompt] = []
    /// Those that the dialogue has not taken yet, oldest first.
    var answers: [Answer] = []
    /// It is not set until somebody has been asked, or told that nobody can be.
    var expiry: Instant = .never
    var isPinentryUnavailable: Bool = false
    var toldUnattended: Set<Waiter.Ticket> = []
    /// The number of each asked app's latest prompt. It outlasts the waiter, so that another of that app gains nothing.
    var latestPrompts: [String: Int] = [:]

    func isSame(as other: Prompt, for otherAudience: Audience) -> Bool {
        prompt.kind == other.kind && prompt.message == other.message && audience == otherAudience
    }

    /// Whether the waiter has the prompt, or may be given it beside those who have.
    ///
    /// The first answer becomes the new password, so no app may join in while the person may be typing one elsewhere.
    func admits(_ waiter: Waiter) -> Bool {
        guard audience.includes(waiter) else { return false }
        guard prompt.kind == .newPassword, !openPrompts.isEmpty else { return true }
        return waiter.isCommandLine || isShown(by: .waiter(waiter.ticket))
    }

    func isShown(by asker: Asker) -> Bool { openPrompts.contains { $0.asker == asker } }
}
