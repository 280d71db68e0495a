import KineticsProtocol
import KineticsSystem

/// Decides which of the delegate's dialogues run, and who puts their questions to the person. It does no I/O.
///
/// Waiters that want an unlock share one dialogue, so that they cause one prompt. Every other petition has a dialogue
/// of its own. Dialogues run one at a time, and a question is shown in one place, until `Limits.promptTurn` passes
/// without an answer. Then the next waiter is asked too, and the next dialogue starts too, so a waiter that never
/// answers costs the others only that long.
struct PromptQueue {
    typealias DialogueID = Int
    typealias Ticket = Waiter.Ticket
    typealias Outcome = Result<DelegateProtocol.Outcome, any Error>

    struct Response {
        let text: String
        /// Nil where the delegate's own prompter or pinentry gave it.
        let waiter: Waiter?
    }

    enum Purpose: Equatable {
        /// The unlock that all waiters share.
        case unlock
        /// A dialogue for this waiter alone.
        case own
        /// An approval, which all who need the one with this subject share.
        case approval(String)
        /// To answer for a running dialogue, unless another command can. With none, the waiter is settled at once.
        case assist
    }

    enum Event {
        case joined(Waiter, Purpose)
        case left(Ticket)
        case asked(DialogueID, Prompt, Question.Audience)
        /// A nil text cancels.
        case answered(number: Int, by: Question.Asker, text: String?)
        /// The delegate could not show a prompt.
        case showingFailed(number: Int, any Error)
        /// A dialogue will take nothing more from this waiter, and goes on for the others.
        case dismissed(Ticket, any Error)
        /// A dialogue has unlocked the home.
        case unlocked(by: DialogueID)
        case finished(DialogueID, Outcome)
        /// `nextDeadline` has come.
        case timePassed
    }

    enum Action {
        /// The dialogue was made for the waiter that has just joined, and does what that one wants.
        case create(DialogueID)
        case start(DialogueID)
        /// Nobody waits for the dialogue any more. One that has started must still report `finished`.
        case cancel(DialogueID)
        /// Ends the dialogue's wait for an answer.
        case resume(DialogueID, Result<Response, any Error>)
        case post(DelegateProtocol.Step, to: Ticket)
        /// Has the delegate itself ask.
        case show(Prompt, number: Int, display: [String: String])
        case hide(number: Int)
        case settle(Ticket, Outcome)
    }

    private static let unanswered: AppKineticsError = AppKineticsError(
        .timedOut,
        "Nobody answered the prompt within \(Limits.person.inSeconds). Try again, or first run: appkinetics unlock")

    /// Whether the delegate has a prompter of its own, which then shows every prompt that no volunteer takes.
    private let hasOwnPrompter: Bool
    /// In the order of their making.
    private(set) var dialogues: [Dialogue] = []
    private var lastDialogueID: DialogueID = 0
    private var lastPromptNumber: Int = 0
    /// The time of the latest event.
    private var now: Instant = Instant(nanoseconds: 0)
    /// What the event in hand has led to so far.
    private var actions: [Action] = []

    init(hasOwnPrompter: Bool) { self.hasOwnPrompter = hasOwnPrompter }

    /// When `timePassed` is due.
    var nextDeadline: Instant {
        var deadlines = dialogues.map(\.endOfTurn)
        for question in dialogues.compactMap(\.question) where question.isAwaited {
            deadlines.append(question.expiry)
            deadlines += question.openPrompts.map { $0.since + Limits.promptTurn }
        }
        return deadlines.filter { $0 > now }.min() ?? .never
    }

    mutating func handle(_ event: Event, at time: Instant) -> [Action] {
        now = time
        switch event {
        case .joined(let waiter, .assist): assist(with: waiter)
        case .joined(let waiter, let purpose): join(waiter, for: purpose)
        case .left(let ticket): remove(ticket)
        case .asked(let id, let prompt, let audience): ask(prompt, of: audience, in: id)
        case .answered(let number, let asker, let text): accept(text, from: asker, number: number)
        case .showingFailed(let number, let error): showingFailed(number, error)
        case .dismissed(let ticket, let error): dismiss(ticket, because: error)
        case .unlocked(let id): endOtherUnlocks(than: id)
        case .finished(let id, let outcome): finish(id, with: outcome)
        case .timePassed: break
        }
        for index in dialogues.indices { resumeIfDue(index) }
        for index in dialogues.indices { askNextIfDue(index) }
        startNextIfDue()
        defer { actions = [] }
        return actions
    }

    // MARK: Waiters

    private mutating func join(_ waiter: Waiter, for purpose: Purpose) {
        let isShared = purpose == .unlock
        let subject: String? = if case .approval(let subject) = purpose { subject } else { nil }
        let same = dialogues.firstIndex { $0.isShared == isShared && $0.subject == subject && $0.state != .cancelled }
        if purpose != .own, let index = same {
            add(waiter, to: index)
            return
        }
        // An app could otherwise queue questions until nobody else got a turn.
        let hasOwnAlready = dialogues.contains { !$0.isShared && $0.waiters.first?.bundleID == waiter.bundleID }
        guard isShared || (waiter.isCommandLine && !waiter.isSandboxed) || !hasOwnAlready else {
            let message = "\(waiter.bundleID) already has a question waiting for the user. Wait for its answer."
            actions.append(.settle(waiter.ticket, .failure(AppKineticsError(.limitExceeded, message))))
            return
        }
        lastDialogueID += 1
        dialogues.append(Dialogue(id: lastDialogueID, isShared: isShared, subject: subject, waiters: [waiter]))
        actions.append(.create(lastDialogueID))
    }

    private mutating func assist(with volunteer: Waiter) {
        let needy = dialogues.firstIndex { dialogue in
            guard case .running = dialogue.state else { return false }
            return !dialogue.waiters.contains { $0.isCommandLine && $0.means != .nothing }
        }
        if let needy, volunteer.means != .nothing {
            add(volunteer, to: needy)
        } else {
            actions.append(.settle(volunteer.ticket, .success(DelegateProtocol.Outcome())))
        }
    }

    private mutating func add(_ waiter: Waiter, to index: Int) {
        dialogues[index].waiters.append(waiter)
        if Environment.hasDisplay(in: waiter.display) { dialogues[index].question?.isPinentryUnavailable = false }
    }

    private mutating func dismiss(_ ticket: Ticket, because error: any Error) {
        guard index(holding: ticket) != nil else { return }
        remove(ticket)
        actions.append(.settle(ticket, .failure(error)))
    }

    private mutating func remove(_ ticket: Ticket) {
        guard let index = index(holding: ticket) else { return }
        dialogues[index].waiters.removeAll { $0.ticket == ticket }
        dialogues[index].question?.openPrompts.removeAll { $0.asker == .waiter(ticket) }
        dialogues[index].question?.answers.removeAll { $0.asker == .waiter(ticket) }
        // A volunteer has no interest of its own in another's dialogue.
        let dialogue = dialogues[index]
        if dialogue.waiters.allSatisfy({ $0.isVolunteer && !dialogue.isShared }) { cancel(index) }
    }

    private func index(holding ticket: Ticket) -> Int? { dialogues.firstIndex { $0.waiter(.waiter(ticket)) != nil } }

    // MARK: Dialogues

    private mutating func startNextIfDue() {
        guard dialogues.allSatisfy({ $0.state == .queued || $0.endOfTurn <= now }) else { return }
        let queued = dialogues.indices.filter { dialogues[$0].state == .queued }
        // Behind a silent dialogue the unlock goes first, since any number of others may be silent too.
        let isOvertaking = queued.count < dialogues.count
        guard let next = queued.first(where: { isOvertaking && dialogues[$0].isShared }) ?? queued.first else { return }
        dialogues[next].state = .running(since: now)
        actions.append(.start(dialogues[next].id))
    }

    /// One that has not started yet will find the home unlocked by itself.
    private mutating func endOtherUnlocks(than id: DialogueID) {
        for index in dialogues.indices where dialogues[index].isShared && dialogues[index].id != id {
            if case .running = dialogues[index].state { cancel(index) }
        }
    }

    /// Whoever still waits for the dialogue has no more need of it, and is let go without an error.
    private mutating func cancel(_ index: Int) {
        release(index, with: .success(DelegateProtocol.Outcome()))
        actions.append(.cancel(dialogues[index].id))
        if dialogues[index].state == .queued {
            dialogues.remove(at: index)
        } else {
            dialogues[index].state = .cancelled
        }
    }

    private mutating func finish(_ id: DialogueID, with outcome: Outcome) {
        guard let index = dialogues.firstIndex(where: { $0.id == id }) else { return }
        release(index, with: outcome)
        dialogues.remove(at: index)
    }

    private mutating func release(_ index: Int, with outcome: Outcome) {
        closeQuestion(index)
        actions += dialogues[index].waiters.map { .settle($0.ticket, outcome) }
        dialogues[index].waiters = []
    }

    // MARK: Questions and answers

    private mutating func ask(_ prompt: Prompt, of audience: Question.Audience, in id: DialogueID) {
        guard let index = dialogues.firstIndex(where: { $0.id == id && $0.state != .cancelled }) else {
            actions.append(.resume(id, .failure(AppKineticsError(wrapping: CancellationError()))))
            return
        }
        if dialogues[index].question?.isSame(as: prompt, for: audience) == true {
            dialogues[index].question?.prompt = prompt
            dialogues[index].question?.isAwaited = true
            // Only another try by the same asker earns more time, or an app could keep a question open for ever.
            if dialogues[index].hasLastAnswerer { dialogues[index].question?.expiry = .never }
        } else {
            closeQuestion(index)
            dialogues[index].question = Question(prompt: prompt, audience: audience)
        }
        if volunteer(in: index) == nil, let asker = dialogues[index].lastAnswerer, canAsk(asker, in: index) {
            openPrompt(by: asker, in: index)
        }
    }

    private mutating func accept(_ text: String?, from asker: Question.Asker, number: Int) {
        guard let index = takePrompt(number, of: asker) else { return }
        if text == nil, let waiter = dialogues[index].waiter(asker), !waiter.cancelsForAll {
            dismiss(waiter.ticket, because: Prompt.cancellation)
        } else {
            dialogues[index].question?.answers.append(Question.Answer(asker: asker, text: text))
        }
    }

    private mutating func showingFailed(_ number: Int, _ error: any Error) {
        guard let index = takePrompt(number, of: .delegate) else { return }
        if hasOwnPrompter {
            failQuestion(index, with: error)
        } else {
            dialogues[index].question?.isPinentryUnavailable = true
        }
    }

    /// Returns the dialogue that had this prompt open.
    private mutating func takePrompt(_ number: Int, of asker: Question.Asker) -> Int? {
        let index = dialogues.firstIndex { dialogue in
            dialogue.question?.openPrompts.contains { $0.number == number && $0.asker == asker } == true
        }
        if let index { dialogues[index].question?.openPrompts.removeAll { $0.number == number } }
        return index
    }

    private mutating func resumeIfDue(_ index: Int) {
        guard let question = dialogues[index].question, question.isAwaited else { return }
        guard let answer = question.answers.first else {
            if question.expiry <= now { failQuestion(index, with: Self.unanswered) }
            return
        }
        guard let text = answer.text else {
            failQuestion(index, with: Prompt.cancellation)
            return
        }
        dialogues[index].question?.answers.removeFirst()
        dialogues[index].question?.isAwaited = false
        dialogues[index].lastAnswerer = answer.asker
        let response = Response(text: text, waiter: dialogues[index].waiter(answer.asker))
        actions.append(.resume(dialogues[index].id, .success(response)))
    }

    private mutating func failQuestion(_ index: Int, with error: any Error) {
        let isAwaited = dialogues[index].question?.isAwaited == true
        closeQuestion(index)
        if isAwaited { actions.append(.resume(dialogues[index].id, .failure(error))) }
    }

    private mutating func closeQuestion(_ index: Int) {
        withdrawPrompts(in: index) { _ in true }
        dialogues[index].question = nil
    }

    // MARK: Who is asked

    private mutating func askNextIfDue(_ index: Int) {
        guard let question = dialogues[index].question, question.isAwaited else { return }
        if let volunteer = volunteer(in: index) {
            handOver(index, to: volunteer)
        } else if question.openPrompts.allSatisfy({ $0.since + Limits.promptTurn <= now }) {
            if let next = nextAsker(in: index) {
                openPrompt(by: next, in: index)
            } else if question.isPinentryUnavailable {
                tellUnattended(index)
            }
        }
        let isPut = question.isPinentryUnavailable || dialogues[index].question?.openPrompts.isEmpty == false
        if isPut, question.expiry == .never { dialogues[index].question?.expiry = now + Limits.person }
    }

    private func volunteer(in index: Int) -> Waiter? {
        dialogues[index].waiters.last { $0.isVolunteer && dialogues[index].question?.audience.includes($0) == true }
    }

    /// The volunteer's prompt replaces all others of the question. It waits while its terminal shows another.
    private mutating func handOver(_ index: Int, to volunteer: Waiter) {
        let asker = Question.Asker.waiter(volunteer.ticket)
        withdrawPrompts(in: index) { $0.asker != asker }
        if canAsk(asker, in: index) { openPrompt(by: asker, in: index) }
    }

    private func nextAsker(in index: Int) -> Question.Asker? {
        let dialogue = dialogues[index]
        guard let question = dialogue.question else { return nil }
        let candidates = hasOwnPrompter ? [] : dialogue.waiters.filter(question.admits)
        let taken = takenPlaces
        let free = candidates.filter { !taken.contains($0.place) }
        // Apps take turns, since all the processes of one are likely to be of no help for one reason.
        let latestPrompt = { (waiter: Waiter) in question.latestPrompts[waiter.bundleID] ?? 0 }
        let next = free.min { latestPrompt($0) < latestPrompt($1) }
        if let next, question.latestPrompts[next.bundleID] == nil { return .waiter(next.ticket) }
        let needsDelegate = candidates.count < dialogue.waiters.count
        if needsDelegate, canAsk(.delegate, in: index) { return .delegate }
        return next.map { .waiter($0.ticket) }
    }

    private func canAsk(_ asker: Question.Asker, in index: Int) -> Bool {
        guard let question = dialogues[index].question else { return false }
        if asker == .delegate {
            let isBusy = dialogues.contains { $0.question?.isShown(by: .delegate) == true }
            return !isBusy && !question.isPinentryUnavailable
        }
        guard let waiter = dialogues[index].waiter(asker) else { return false }
        return question.audience.includes(waiter) && !takenPlaces.contains(waiter.place)
    }

    private var takenPlaces: Set<Waiter.Place> {
        var places: Set<Waiter.Place> = []
        for dialogue in dialogues {
            places.formUnion((dialogue.question?.openPrompts ?? []).compactMap { dialogue.waiter($0.asker)?.place })
        }
        return places
    }

    private mutating func openPrompt(by asker: Question.Asker, in index: Int) {
        guard let prompt = dialogues[index].question?.prompt else { return }
        lastPromptNumber += 1
        let opened = Question.OpenPrompt(number: lastPromptNumber, asker: asker, since: now)
        dialogues[index].question?.openPrompts.append(opened)
        if let app = dialogues[index].waiter(asker)?.bundleID {
            dialogues[index].question?.latestPrompts[app] = opened.number
        }
        switch asker {
        case .waiter(let ticket):
            actions.append(.post(DelegateProtocol.Step(prompt: prompt, number: opened.number), to: ticket))
        case .delegate:
            let display = dialogues[index].waiters.map(\.display).first(where: Environment.hasDisplay)
            actions.append(.show(prompt, number: opened.number, display: display ?? [:]))
        }
    }

    private mutating func withdrawPrompts(in index: Int, where isWithdrawn: (Question.OpenPrompt) -> Bool) {
        for open in dialogues[index].question?.openPrompts ?? [] where isWithdrawn(open) {
            switch open.asker {
            case .waiter(let ticket): actions.append(.post(DelegateProtocol.Step(), to: ticket))
            case .delegate: actions.append(.hide(number: open.number))
            }
        }
        dialogues[index].question?.openPrompts.removeAll(where: isWithdrawn)
    }

    private mutating func tellUnattended(_ index: Int) {
        guard let question = dialogues[index].question else { return }
        for waiter in dialogues[index].waiters
        where !question.admits(waiter) && !question.toldUnattended.contains(waiter.ticket) {
            dialogues[index].question?.toldUnattended.insert(waiter.ticket)
            actions.append(.post(DelegateProtocol.Step(isUnattended: true), to: waiter.ticket))
        }
    }
}
