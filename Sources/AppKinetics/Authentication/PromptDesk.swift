import KineticsProtocol
import KineticsSystem

/// Tells a `PromptQueue` what happens, and carries out its actions: it runs the dialogues, passes steps to the waiting
/// processes, and shows the delegate's own prompts.
actor PromptDesk {
    typealias Wire = DelegateProtocol
    typealias Script = @Sendable (Conversation) async throws -> Wire.Outcome

    /// What a running dialogue has of the desk.
    struct Conversation: Sendable {
        fileprivate let desk: PromptDesk
        fileprivate let id: PromptQueue.DialogueID

        /// Puts a question to the person.
        func ask(_ prompt: Prompt, of audience: Question.Audience) async throws -> PromptQueue.Response {
            try await desk.ask(prompt, of: audience, in: id)
        }

        /// Ends one waiter's petition with `error`. The dialogue is cancelled if no other waits for it.
        func dismiss(_ waiter: Waiter, because error: AppKineticsError) async {
            await desk.handle(.dismissed(waiter.ticket, error))
        }

        /// Lets go of those who wait only for the home to be unlocked.
        func noteUnlock() async { await desk.handle(.unlocked(by: id)) }
    }

    private let loop: EventLoop
    private let ownPrompter: Prompter?
    private let announce: @Sendable ([PendingPrompt]) -> Void
    private var queue: PromptQueue
    private var announced: [PendingPrompt] = []
    /// Each waiter that has been a bystander, with the task that tells it so.
    private var reminders: [Waiter.Ticket: Task<Void, any Error>] = [:]
    private var outcomes: [Waiter.Ticket: Promise<Wire.Outcome>] = [:]
    private var queuedScripts: [PromptQueue.DialogueID: Script] = [:]
    private var runningScripts: [PromptQueue.DialogueID: Task<Void, Never>] = [:]
    private var responses: [PromptQueue.DialogueID: Promise<PromptQueue.Response>] = [:]
    /// The delegate's own prompts, by number.
    private var showings: [Int: Task<Void, Never>] = [:]
    /// The latest step for each waiter that had no poll open when it came.
    private var unpolledSteps: [Waiter.Ticket: Wire.Step] = [:]
    private var polls: [Waiter.Ticket: Promise<Wire.Step>] = [:]
    private var timer: Task<Void, Never>?
    private var timerDeadline: Instant = .never

    /// `announce` gets the questions that wait for the person, whenever those change.
    init(loop: EventLoop, ownPrompter: Prompter?, announce: @escaping @Sendable ([PendingPrompt]) -> Void) {
        self.announce = announce
        self.loop = loop
        self.ownPrompter = ownPrompter
        queue = PromptQueue(hasOwnPrompter: ownPrompter != nil)
    }

    /// Waits for a dialogue's outcome. `script` runs only where the waiter does not join a dialogue that is there already.
    func join(_ waiter: Waiter, for purpose: PromptQueue.Purpose, script: Script?) async throws -> Wire.Outcome {
        guard outcomes[waiter.ticket] == nil else { throw AppKineticsError.violation("a ticket that is in use") }
        let outcome = Promise<Wire.Outcome>()
        outcomes[waiter.ticket] = outcome
        defer {
            handle(.left(waiter.ticket))
            outcomes[waiter.ticket] = nil
            unpolledSteps[waiter.ticket] = nil
            reminders.removeValue(forKey: waiter.ticket)?.cancel()
        }
        handle(.joined(waiter, purpose), script: script)
        return try await outcome.value
    }

    func nextStep(for ticket: Waiter.Ticket) async throws -> Wire.Step {
        if let step = unpolledSteps.removeValue(forKey: ticket) { return step }
        let poll = Promise<Wire.Step>()
        polls.updateValue(poll, forKey: ticket)?.fail(CancellationError())
        defer { if polls[ticket] === poll { polls[ticket] = nil } }
        return try await poll.value
    }

    func answer(_ text: String?, to number: Int, from ticket: Waiter.Ticket) {
        handle(.answered(number: number, by: .waiter(ticket), text: text))
    }

    private func ask(_ prompt: Prompt, of audience: Question.Audience, in id: PromptQueue.DialogueID) async throws
        -> PromptQueue.Response
    {
        let response = Promise<PromptQueue.Response>()
        responses[id] = response
        defer { responses[id] = nil }
        handle(.asked(id, prompt, audience))
        return try await response.value
    }

    /// `script` is that of a waiter that joins.
    private func handle(_ event: PromptQueue.Event, script: Script? = nil) {
        for action in queue.handle(event, at: .now) {
            switch action {
            case .create(let id): queuedScripts[id] = script
            case .start(let id): start(id)
            case .cancel(let id):
                queuedScripts[id] = nil
                runningScripts[id]?.cancel()
            case .resume(let id, let response): responses[id]?.resolve(response)
            case .post(let step, let ticket): post(step, to: ticket)
            case .show(let prompt, let number, let display): show(prompt, number: number, display: display)
            case .hide(let number): showings[number]?.cancel()
            case .settle(let ticket, let outcome): outcomes[ticket]?.resolve(outcome)
            }
        }
        setTimer(to: queue.nextDeadline)
        reportPendingPrompts()
    }

    private func reportPendingPrompts() {
        let pending = Array(queue.dialogues.compactMap(\.pendingPrompt).prefix(PendingPrompt.most))
        if exchange(&announced, with: pending) != pending { announce(pending) }
        guard !pending.isEmpty else { return }
        for ticket in queue.dialogues.flatMap(\.bystanders).map(\.ticket) where reminders[ticket] == nil {
            reminders[ticket] = Task(executorPreference: loop) { [loop] in
                try await loop.sleep(for: Limits.silentWait)
                await self.remind(ticket)
            }
        }
    }

    private func remind(_ ticket: Waiter.Ticket) {
        guard let own = queue.dialogues.first(where: { $0.bystanders.contains { $0.ticket == ticket } }),
            var prompt = own.pendingPrompt ?? announced.first
        else {
            reminders[ticket] = nil
            return
        }
        // Another app's reason for asking is none of this one's business.
        prompt.question = ""
        post(Wire.Step(waitsFor: prompt), to: ticket)
    }

    private func start(_ id: PromptQueue.DialogueID) {
        guard let script = queuedScripts.removeValue(forKey: id) else { return }
        runningScripts[id] = Task(executorPreference: loop) {
            do {
                await self.finish(id, with: .success(try await script(Conversation(desk: self, id: id))))
            } catch {
                await self.finish(id, with: .failure(error))
            }
        }
    }

    private func finish(_ id: PromptQueue.DialogueID, with outcome: PromptQueue.Outcome) {
        runningScripts[id] = nil
        handle(.finished(id, outcome))
    }

    private func post(_ step: Wire.Step, to ticket: Waiter.Ticket) {
        if let poll = polls.removeValue(forKey: ticket) {
            poll.succeed(step)
        } else {
            unpolledSteps[ticket] = step
        }
    }

    private func show(_ prompt: Prompt, number: Int, display: [String: String]) {
        showings[number] = Task(executorPreference: loop) {
            do {
                let text = try await self.askDirectly(prompt, display: display)
                await self.finishShowing(number, with: .answered(number: number, by: .delegate, text: text))
            } catch {
                await self.finishShowing(number, with: .showingFailed(number: number, error))
            }
        }
    }

    private func finishShowing(_ number: Int, with event: PromptQueue.Event) {
        showings[number] = nil
        handle(event)
    }

    private nonisolated func askDirectly(_ prompt: Prompt, display: [String: String]) async throws -> String? {
        let ask: Prompter
        if let ownPrompter {
            // A prompter that blocks its thread must not keep the loop from answering pings.
            ask = { prompt in
                try await withTaskExecutorPreference(globalConcurrentExecutor) { try await ownPrompter(prompt) }
            }
        } else if let pinentry = Pinentry(display: display) {
            ask = { [loop] prompt in try await pinentry.ask(prompt, on: loop) }
        } else {
            throw AppKineticsError(.general, "pinentry is not installed, or has nowhere to appear.")
        }
        do {
            return try await ask(prompt)
        } catch {
            Log.note("A prompt could not be shown: \(error)")
            throw error
        }
    }

    private func setTimer(to deadline: Instant) {
        guard deadline != timerDeadline else { return }
        timerDeadline = deadline
        timer.take()?.cancel()
        guard deadline != .never else { return }
        timer = Task(executorPreference: loop) { [loop] in
            guard (try? await loop.sleep(for: deadline - .now)) != nil else { return }
            await self.handle(.timePassed)
        }
    }
}
