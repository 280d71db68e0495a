import Glibc
import KineticsProtocol
import KineticsSystem

/// One entry of a `PromptQueue`: the questions that a petition leads to, and those who wait for their outcome.
struct Dialogue {
    enum State: Equatable {
        case queued
        case running(since: Instant)
        case cancelled
    }

    let id: PromptQueue.DialogueID
    /// Whether it is the unlock.
    let isShared: Bool
    /// What it asks the person to approve. Others who need the same approval join it.
    let subject: String?
    var state: State = .queued
    var waiters: [Waiter]
    var question: Question?
    /// It is the first to be asked again, since somebody is known to be there.
    var lastAnswerer: Question.Asker?

    /// When the next dialogue may start beside this one. Only a wait for the person is ever overtaken.
    var endOfTurn: Instant {
        guard case .running(let since) = state, question?.isAwaited == true else { return .never }
        return since + Limits.promptTurn
    }

    /// False once the waiter that answered last has left or been dismissed.
    var hasLastAnswerer: Bool { lastAnswerer == .delegate || lastAnswerer.flatMap(waiter) != nil }

    func waiter(_ asker: Question.Asker) -> Waiter? { waiters.first { asker == .waiter($0.ticket) } }

    /// Nil unless it waits for the person.
    var pendingPrompt: PendingPrompt? {
        guard let question, question.isAwaited, let raiser = waiters.first,
            !question.openPrompts.isEmpty || question.isPinentryUnavailable
        else { return nil }
        return PendingPrompt(
            app: raiser.bundleID, pid: raiser.pid, question: String(question.prompt.lines[0].prefix(300)),
            shownBy: question.openPrompts.map { waiter($0.asker)?.pid ?? getpid() })
    }

    /// Those who wait for the person, and have been neither asked nor told that nobody can be.
    var bystanders: [Waiter] {
        guard let question else { return state == .queued ? waiters : [] }
        guard question.isAwaited else { return [] }
        return waiters.filter {
            !question.isShown(by: .waiter($0.ticket)) && !question.toldUnattended.contains($0.ticket)
        }
    }
}
