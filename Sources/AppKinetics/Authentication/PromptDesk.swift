import KineticsProtocol
import KineticsSystem

/// Lets one dialogue with the person run at a time, and finds someone to put its questions: the delegate's own
/// prompter, a waiting process, pinentry, or at last `appkinetics unlock`.
///
/// Processes that want the same thing join one dialogue, so that they cause one prompt.
actor PromptDesk {
    typealias Wire = DelegateProtocol
    typealias Script = @Sendable () async throws -> Wire.Outcome

    /// A petition, known by its channel too, so that no other app can answer for it.
    struct Ticket: Hashable {
        let channel: ChannelID
        let id: RandomID
    }

    struct Participant {
        let ticket: Ticket
        let bundleID: String
        let reach: Wire.Reach
        /// Nil for an app on the app socket, which may be sandboxed and so does not speak for the user.
        let display: [String: String]?
        /// The user, come by `appkinetics unlock` for the very purpose of answering.
        let isVolunteer: Bool
        fileprivate let outcome: Promise<Wire.Outcome> = Promise()
    }

    struct Response {
        let text: String
        /// Whether whoever gave it can be asked again.
        let canRetry: Bool
        /// The waiting process that gave it.
        let answerer: Ticket?
    }

    /// Which waiting processes may answer. A password proves itself, but a new password or a "yes" does not.
    enum Audience {
        case anyone
        /// Those that speak for the user, and the one that has just given the right password.
        case trusted(Ticket?)

        fileprivate func includes(_ participant: Participant) -> Bool {
            guard participant.reach != .nobody else { return false }
            guard case .trusted(let proven) = self else { return true }
            return participant.display != nil || participant.ticket == proven
        }
    }

    private final class Dialogue {
        let isShared: Bool
        let script: Script
        var participants: [Participant] = []
        var task: Task<Void, Never>?

        init(isShared: Bool, script: @escaping Script) { (self.isShared, self.script) = (isShared, script) }
    }

    private enum Turn {
        case answered(String?)
        /// Who is there has changed.
        case reconsider
        case pinentryFailed
    }

    private struct Question {
        let number: Int
        /// Set where a waiting process has it.
        let answerer: Ticket?
        let isUnattended: Bool
        let turn: Promise<Turn> = Promise()
    }

    private let loop: EventLoop
    private let ownPrompter: Prompter?
    /// The first is running.
    private var dialogues: [Dialogue] = []
    private var question: Question?
    private var questionsAsked: Int = 0
    private var mail: [Ticket: Wire.Step] = [:]
    private var polls: [Ticket: Promise<Wire.Step>] = [:]

    init(loop: EventLoop, ownPrompter: Prompter?) { (self.loop, self.ownPrompter) = (loop, ownPrompter) }

    /// Waits for a dialogue's outcome. A shared one that is already waiting or running is joined instead.
    func join(_ participant: Participant, isShared: Bool, script: @escaping Script) async throws -> Wire.Outcome {
        if isShared, let existing = dialogues.first(where: { $0.isShared && !$0.participants.isEmpty }) {
            return try await attend(existing, as: participant)
        }
        // An app could otherwise queue questions until nobody else got a turn.
        guard
            isShared || participant.display != nil
                || !dialogues.contains(where: {
                    !$0.isShared && $0.participants.first?.bundleID == participant.bundleID
                })
        else {
            throw AppKineticsError(
                .limitExceeded,
                "\(participant.bundleID) already has a question waiting for the user. Wait for its answer.")
        }
        let dialogue = Dialogue(isShared: isShared, script: script)
        dialogues.append(dialogue)
        return try await attend(dialogue, as: participant)
    }

    /// Answers for the running dialogue, unless another command of the user's can. What comes of it is not the volunteer's to see.
    func lendAHand(_ volunteer: Participant) async throws {
        guard volunteer.reach != .nobody, let dialogue = dialogues.first, !dialogue.participants.isEmpty,
            dialogue.participants.allSatisfy({ $0.reach == .nobody || $0.display == nil })
        else { return }
        _ = try await attend(dialogue, as: volunteer)
    }

    /// Puts a question of the running dialogue to the person.
    func ask(_ prompt: Prompt, of audience: Audience) async throws -> Response {
        let unanswered = AppKineticsError(
            .timedOut,
            "Nobody answered the prompt within \(Limits.person.inSeconds). Try again, or first run: appkinetics unlock")
        return try await loop.withTimeout(Limits.person, throwing: unanswered) {
            try await self.askUntilAnswered(prompt, of: audience)
        }
    }

    func nextStep(for ticket: Ticket) async throws -> Wire.Step {
        if let step = mail.removeValue(forKey: ticket) { return step }
        let poll = Promise<Wire.Step>()
        polls.updateValue(poll, forKey: ticket)?.fail(CancellationError())
        defer { if polls[ticket] === poll { polls[ticket] = nil } }
        return try await poll.value
    }

    func answer(_ text: String?, to number: Int, from ticket: Ticket) {
        if let question, question.number == number, question.answerer == ticket {
            question.turn.succeed(.answered(text))
        }
    }

    private func attend(_ dialogue: Dialogue, as participant: Participant) async throws -> Wire.Outcome {
        dialogue.participants.append(participant)
        if dialogue === dialogues.first, let question,
            question.isUnattended || (participant.isVolunteer && participant.reach != .nobody)
        {
            question.turn.succeed(.reconsider)
        }
        startNext()
        defer { leave(participant.ticket, of: dialogue) }
        return try await participant.outcome.value
    }

    private func askUntilAnswered(_ prompt: Prompt, of audience: Audience) async throws -> Response {
        var told: Set<Ticket> = []
        var mayUsePinentry = true
        while true {
            let present = dialogues.first?.participants ?? []
            let able = present.filter(audience.includes)
            let answerer = able.last(where: \.isVolunteer) ?? (ownPrompter == nil ? able.first : nil)
            let pinentry =
                mayUsePinentry
                ? Pinentry(display: present.compactMap(\.display).first(where: Environment.hasDisplay) ?? [:]) : nil
            questionsAsked += 1
            let current = Question(
                number: questionsAsked, answerer: answerer?.ticket,
                isUnattended: answerer == nil && ownPrompter == nil && pinentry == nil)
            question = current
            var showing: Task<Void, Never>?
            defer {
                question = nil
                showing?.cancel()
            }
            if let answerer {
                post(Wire.Step(prompt: prompt, number: current.number), to: answerer.ticket)
            } else if current.isUnattended {
                for participant in present where told.insert(participant.ticket).inserted {
                    post(Wire.Step(isUnattended: true), to: participant.ticket)
                }
            } else {
                showing = show(prompt, by: pinentry, turn: current.turn)
            }
            switch try await current.turn.value {
            case .answered(let text?):
                return Response(text: text, canRetry: answerer?.reach != .askpass, answerer: answerer?.ticket)
            case .answered(nil): throw Prompt.cancellation
            case .pinentryFailed: mayUsePinentry = false
            case .reconsider:
                if let answerer, dialogues.first?.participants.contains(where: { $0.ticket == answerer.ticket }) == true
                {
                    post(Wire.Step(), to: answerer.ticket)
                }
            }
        }
    }

    private func show(_ prompt: Prompt, by pinentry: Pinentry?, turn: Promise<Turn>) -> Task<Void, Never> {
        Task(executorPreference: loop) { [ownPrompter, loop] in
            do {
                let text =
                    if let ownPrompter { try await ownPrompter(prompt) } else {
                        try await pinentry?.ask(prompt, on: loop)
                    }
                turn.succeed(.answered(text))
            } catch {
                Log.note("A prompt could not be shown: \(error)")
                ownPrompter == nil ? turn.succeed(.pinentryFailed) : turn.fail(error)
            }
        }
    }

    private func post(_ step: Wire.Step, to ticket: Ticket) {
        if let poll = polls.removeValue(forKey: ticket) { poll.succeed(step) } else { mail[ticket] = step }
    }

    private func leave(_ ticket: Ticket, of dialogue: Dialogue) {
        dialogue.participants.removeAll { $0.ticket == ticket }
        mail[ticket] = nil
        if let question, question.answerer == ticket { question.turn.succeed(.reconsider) }
        // A volunteer has no interest of its own in another's dialogue.
        guard dialogue.participants.allSatisfy({ $0.isVolunteer && !dialogue.isShared }) else { return }
        if let task = dialogue.task {
            task.cancel()
        } else if dialogue.participants.isEmpty {
            dialogues.removeAll { $0 === dialogue }
        }
    }

    private func startNext() {
        guard let dialogue = dialogues.first, dialogue.task == nil else { return }
        let script = dialogue.script
        dialogue.task = Task(executorPreference: loop) {
            do { await self.finishFirst(with: .success(try await script())) } catch {
                await self.finishFirst(with: .failure(error))
            }
        }
    }

    private func finishFirst(with outcome: Result<Wire.Outcome, any Error>) {
        for participant in dialogues.removeFirst().participants { participant.outcome.resolve(outcome) }
        startNext()
    }
}
