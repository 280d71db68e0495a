import KineticsSystem
import KineticsWire

/// Lets one dialogue with the person run at a time, and finds someone to put its questions.
///
/// Processes that want the same thing join one dialogue, so that they cause one prompt.
actor PromptDesk {
    typealias Wire = DelegateProtocol

    /// A petition, known by its channel too, so that no other app can answer for it.
    struct Ticket: Hashable {
        let channel: ChannelID
        let id: RandomID
    }

    struct Response {
        let text: String
        /// Whether whoever gave it can be asked again.
        let canRetry: Bool
    }

    private struct Participant {
        let ticket: Ticket
        let reach: Wire.Reach
        let outcome: Promise<Wire.Outcome>
    }

    private final class Dialogue {
        let isShared: Bool
        let script: @Sendable () async throws -> Wire.Outcome
        var participants: [Participant] = []
        var task: Task<Void, Never>?

        init(isShared: Bool, script: @escaping @Sendable () async throws -> Wire.Outcome) {
            (self.isShared, self.script) = (isShared, script)
        }
    }

    private enum Turn {
        case answered(String?)
        /// Who is there has changed.
        case reconsider
    }

    private let loop: EventLoop
    /// The first is running.
    private var dialogues: [Dialogue] = []
    private var question: (number: Int, answerer: Ticket?, turn: Promise<Turn>)?
    private var questionsAsked: Int = 0
    private var mail: [Ticket: Wire.Step] = [:]
    private var polls: [Ticket: Promise<Wire.Step>] = [:]

    init(loop: EventLoop) { self.loop = loop }

    /// Waits for a dialogue's outcome. A shared one that is already waiting or running is joined instead.
    func join(
        _ ticket: Ticket, reach: Wire.Reach, isShared: Bool, script: @escaping @Sendable () async throws -> Wire.Outcome
    ) async throws -> Wire.Outcome {
        let existing = isShared ? dialogues.first { $0.isShared && !$0.participants.isEmpty } : nil
        let dialogue = existing ?? Dialogue(isShared: isShared, script: script)
        let participant = Participant(ticket: ticket, reach: reach, outcome: Promise())
        dialogue.participants.append(participant)
        if existing == nil { dialogues.append(dialogue) }
        if dialogue === dialogues.first, let question, question.answerer == nil { question.turn.succeed(.reconsider) }
        startNext()
        defer { leave(ticket, of: dialogue) }
        return try await participant.outcome.value
    }

    /// Puts a question of the running dialogue to the person.
    func ask(_ prompt: Prompt) async throws -> Response {
        let unanswered = AppKineticsError(
            .timedOut,
            "Nobody answered the prompt within \(Limits.person.inSeconds). Try again, or first run: appkinetics unlock")
        return try await loop.withTimeout(Limits.person, throwing: unanswered) {
            try await self.askUntilAnswered(prompt)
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

    private func askUntilAnswered(_ prompt: Prompt) async throws -> Response {
        var told: Set<Ticket> = []
        while true {
            let present = dialogues.first?.participants ?? []
            let answerer = present.first { $0.reach != .nobody }
            let turn = Promise<Turn>()
            questionsAsked += 1
            question = (questionsAsked, answerer?.ticket, turn)
            defer { question = nil }
            if let answerer {
                post(Wire.Step(prompt: prompt, number: questionsAsked), to: answerer.ticket)
            } else {
                for participant in present where told.insert(participant.ticket).inserted {
                    post(Wire.Step(isUnattended: true), to: participant.ticket)
                }
            }
            guard case .answered(let text) = try await turn.value else { continue }
            guard let text else { throw Prompt.cancellation }
            return Response(text: text, canRetry: answerer?.reach == .terminal)
        }
    }

    private func post(_ step: Wire.Step, to ticket: Ticket) {
        if let poll = polls.removeValue(forKey: ticket) { poll.succeed(step) } else { mail[ticket] = step }
    }

    private func leave(_ ticket: Ticket, of dialogue: Dialogue) {
        dialogue.participants.removeAll { $0.ticket == ticket }
        mail[ticket] = nil
        if let question, question.answerer == ticket { question.turn.succeed(.reconsider) }
        guard dialogue.participants.isEmpty else { return }
        if let task = dialogue.task { task.cancel() } else { dialogues.removeAll { $0 === dialogue } }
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
