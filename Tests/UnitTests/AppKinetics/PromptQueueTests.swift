import KineticsProtocol
import KineticsSystem
import XCTest

@testable import AppKinetics

/// Drives a queue in virtual time, and gives its actions as short sentences.
private final class Bench {
    static let password = Prompt(kind: .password, message: "Password:")

    private var queue: PromptQueue
    private var now = Instant(nanoseconds: 0)
    private var tickets: [String: Waiter.Ticket] = [:]
    /// The latest prompt of each waiter, and of "delegate".
    private var numbers: [String: Int] = [:]

    init(hasOwnPrompter: Bool = false) { queue = PromptQueue(hasOwnPrompter: hasOwnPrompter) }

    var secondsToDeadline: Int64? {
        queue.nextDeadline == .never ? nil : (queue.nextDeadline - now).components.seconds
    }

    func ticket(_ name: String) -> Waiter.Ticket {
        let ticket = tickets[name] ?? Waiter.Ticket(channel: ChannelID(), id: RandomID())
        tickets[name] = ticket
        return ticket
    }

    @discardableResult
    func join(
        _ name: String, _ means: Waiter.Means, for purpose: PromptQueue.Purpose = .unlock, app: String? = nil,
        job: Int32? = nil, isCommandLine: Bool = false
    ) -> [String] {
        let place: Waiter.Place = job.map { .job(processGroup: $0) } ?? .session(instance: RandomID())
        let waiter = Waiter(
            ticket: ticket(name), bundleID: app ?? name, means: means, place: place, isCommandLine: isCommandLine)
        return send(.joined(waiter, purpose))
    }

    @discardableResult
    func volunteer(for purpose: PromptQueue.Purpose) -> [String] {
        let waiter = Waiter(
            ticket: ticket("unlock"), bundleID: "agent", means: .terminal, place: .job(processGroup: 99),
            isCommandLine: true, isPerson: true, isVolunteer: true)
        return send(.joined(waiter, purpose))
    }

    @discardableResult
    func ask(in dialogue: Int = 1, _ prompt: Prompt = password, of audience: Question.Audience = .anyone) -> [String] {
        send(.asked(dialogue, prompt, audience))
    }

    @discardableResult
    func answer(_ text: String?, by name: String, number: String? = nil) -> [String] {
        let asker: Question.Asker = name == "delegate" ? .delegate : .waiter(ticket(name))
        return send(.answered(number: numbers[number ?? name] ?? 0, by: asker, text: text))
    }

    @discardableResult
    func failShowing() -> [String] {
        send(.showingFailed(number: numbers["delegate"] ?? 0, AppKineticsError(.general, "No screen.")))
    }

    @discardableResult
    func wait(_ seconds: Int) -> [String] {
        now = now + .seconds(seconds)
        return send(.timePassed)
    }

    @discardableResult
    func send(_ event: PromptQueue.Event) -> [String] { queue.handle(event, at: now).map(describe) }

    private func describe(_ action: PromptQueue.Action) -> String {
        func name(_ ticket: Waiter.Ticket) -> String { tickets.first { $0.value == ticket }?.key ?? "?" }
        func code(_ error: any Error) -> String { AppKineticsError(wrapping: error).code.name }
        switch action {
        case .create(let id): return "create \(id)"
        case .start(let id): return "start \(id)"
        case .cancel(let id): return "cancel \(id)"
        case .resume(let id, .success(let response)): return "give \(id) \(response.text)"
        case .resume(let id, .failure(let error)): return "fail \(id) \(code(error))"
        case .post(let step, let ticket):
            guard step.prompt != nil else { return (step.isUnattended ? "tell " : "withdraw ") + name(ticket) }
            numbers[name(ticket)] = step.number
            return "ask \(name(ticket))"
        case .show(_, let number, _):
            numbers["delegate"] = number
            return "show"
        case .hide: return "hide"
        case .settle(let ticket, .success): return "settle \(name(ticket))"
        case .settle(let ticket, .failure(let error)): return "refuse \(name(ticket)) \(code(error))"
        }
    }
}

final class PromptQueueTests: XCTestCase {
    private let done: PromptQueue.Outcome = .success(DelegateProtocol.Outcome())

    /// "a" has had the prompt for 20 s, and "b" has just got it too.
    private func twoAsked(isFirstACommand: Bool = false) -> Bench {
        let bench = Bench()
        bench.join("a", .terminal, isCommandLine: isFirstACommand)
        bench.join("b", .ownPrompter)
        bench.ask()
        bench.wait(20)
        return bench
    }

    func testWaitersShareOnePromptAndItsOutcome() {
        let bench = Bench()
        XCTAssertEqual(bench.join("a", .askpass), ["create 1", "start 1"])
        XCTAssertEqual(bench.join("b", .askpass), [])
        XCTAssertEqual(bench.ask(), ["ask a"])
        XCTAssertEqual(bench.answer("right", by: "a"), ["give 1 right"])
        XCTAssertEqual(bench.send(.finished(1, done)), ["settle a", "settle b"])
        XCTAssertNil(bench.secondsToDeadline)
    }

    func testNextWaiterIsAskedTooAfterEachSilentTurn() {
        let bench = Bench()
        for name in ["a", "b", "c"] { bench.join(name, .askpass) }
        bench.ask()
        XCTAssertEqual(bench.secondsToDeadline, 20)
        XCTAssertEqual(bench.wait(19), [])
        XCTAssertEqual(bench.wait(1), ["ask b"])
        XCTAssertEqual(bench.secondsToDeadline, 20)
        XCTAssertEqual(bench.wait(20), ["ask c"])
        XCTAssertEqual(bench.answer("right", by: "a"), ["give 1 right"])
        XCTAssertEqual(
            bench.send(.finished(1, done)), ["withdraw b", "withdraw c", "settle a", "settle b", "settle c"])
    }

    func testLateWaiterIsAskedAtOnceBehindASilentOne() {
        let bench = Bench()
        bench.join("a", .terminal)
        bench.ask()
        XCTAssertEqual(bench.wait(30), [])
        XCTAssertEqual(bench.join("b", .terminal), ["ask b"])
    }

    func testOneAppsManyProcessesCostAnotherAppOneTurn() {
        let bench = Bench()
        for name in ["a1", "a2", "a3"] { bench.join(name, .askpass, app: "a") }
        bench.join("b", .askpass)
        bench.ask()
        XCTAssertEqual(bench.wait(20), ["ask b"])
        XCTAssertEqual(bench.wait(20), ["ask a2"])
    }

    func testOneTerminalNeverShowsTwoPrompts() {
        let bench = Bench()
        bench.join("a", .terminal, job: 7)
        bench.join("b", .terminal, job: 7)
        bench.ask()
        XCTAssertEqual(bench.wait(20), [])
        XCTAssertEqual(bench.send(.left(bench.ticket("a"))), ["ask b"])
    }

    func testWaiterThatCannotAskGetsPinentryAndThenAdviceBehindASilentOne() {
        let bench = Bench()
        bench.join("a", .askpass)
        bench.join("b", .nothing)
        XCTAssertEqual(bench.ask(), ["ask a"])
        XCTAssertEqual(bench.wait(20), ["show"])
        XCTAssertEqual(bench.failShowing(), ["tell b"])
        XCTAssertEqual(bench.join("c", .nothing), ["tell c"])
        XCTAssertEqual(bench.join("d", .terminal), ["ask d"])
    }

    func testUnansweredQuestionTimesOut() {
        let bench = twoAsked()
        XCTAssertEqual(bench.wait(99), [])
        XCTAssertEqual(bench.secondsToDeadline, 1)
        XCTAssertEqual(bench.wait(1), ["withdraw a", "withdraw b", "fail 1 timedOut"])
    }

    func testOwnPrompterCancelsOnlyForItself() {
        let bench = Bench()
        bench.join("a", .ownPrompter)
        bench.join("b", .ownPrompter)
        bench.ask()
        XCTAssertEqual(bench.answer(nil, by: "a"), ["refuse a promptCancelled", "ask b"])
        XCTAssertEqual(bench.answer(nil, by: "b"), ["cancel 1", "refuse b promptCancelled"])
    }

    func testAppCancelsOnlyForItselfWhateverItAsksWith() {
        let bench = Bench()
        bench.join("app", .terminal)
        bench.join("script", .askpass)
        bench.join("command", .askpass, isCommandLine: true)
        bench.join("person", .terminal, isCommandLine: true)
        bench.ask()
        XCTAssertEqual(bench.answer(nil, by: "app"), ["refuse app promptCancelled", "ask script"])
        XCTAssertEqual(bench.answer(nil, by: "script"), ["refuse script promptCancelled", "ask command"])
        XCTAssertEqual(bench.answer(nil, by: "command"), ["fail 1 promptCancelled"], "It speaks for the user.")
    }

    func testNoAppJoinsInWhileTheFirstPasswordIsBeingChosen() {
        let bench = Bench()
        bench.join("a", .ownPrompter)
        XCTAssertEqual(bench.ask(Prompt(kind: .newPassword, message: "Choose:")), ["ask a"])
        XCTAssertEqual(bench.wait(20), [])
        XCTAssertEqual(bench.join("b", .ownPrompter), ["show"])
        XCTAssertEqual(bench.failShowing(), ["tell b"])
        XCTAssertEqual(bench.join("command", .terminal, isCommandLine: true), ["ask command"])
        XCTAssertEqual(bench.wait(20), [])
        XCTAssertEqual(bench.send(.left(bench.ticket("a"))), [])
        XCTAssertEqual(bench.send(.left(bench.ticket("command"))), ["ask b"])
    }

    func testAppThatDropsItsPromptGoesBehindOtherAppsAndPinentry() {
        let bench = Bench()
        for name in ["a1", "a2", "a3"] { bench.join(name, .ownPrompter, app: "a") }
        for name in ["b1", "b2"] { bench.join(name, .askpass, app: "b") }
        bench.join("c", .nothing)
        bench.ask()
        bench.wait(19)
        XCTAssertEqual(bench.send(.left(bench.ticket("a1"))), ["ask b1"])
        XCTAssertEqual(bench.send(.left(bench.ticket("b1"))), ["show"])
        XCTAssertEqual(bench.failShowing(), ["ask a2"])
        XCTAssertEqual(bench.send(.left(bench.ticket("a2"))), ["ask b2"])
    }

    func testRefusedAnswerEarnsNeitherAnotherTurnNorMoreTime() {
        let bench = Bench()
        for name in ["a1", "a2"] { bench.join(name, .ownPrompter, app: "a") }
        bench.join("b", .askpass)
        bench.ask()
        bench.wait(19)
        bench.answer("guess", by: "a1")
        bench.send(.dismissed(bench.ticket("a1"), AppKineticsError(.locked, "No more.")))
        XCTAssertEqual(bench.ask(), ["ask b"])
        XCTAssertEqual(bench.wait(101), ["withdraw b", "fail 1 timedOut"])
    }

    func testAnotherTryHasItsFullTime() {
        let bench = Bench()
        bench.join("a", .terminal, isCommandLine: true)
        bench.ask()
        bench.wait(100)
        bench.answer("wrong", by: "a")
        XCTAssertEqual(bench.ask(), ["ask a"])
        XCTAssertEqual(bench.wait(119), [])
        XCTAssertEqual(bench.wait(1), ["withdraw a", "fail 1 timedOut"])
    }

    func testPersonCancelsForAll() {
        let bench = twoAsked(isFirstACommand: true)
        XCTAssertEqual(bench.answer(nil, by: "a"), ["withdraw b", "fail 1 promptCancelled"])
    }

    func testWrongAnswerLeavesTheOthersPromptStanding() {
        let bench = twoAsked()
        XCTAssertEqual(bench.answer("wrong", by: "b"), ["give 1 wrong"])
        XCTAssertEqual(bench.ask(), ["ask b"])
        bench.answer("wrong", by: "b")
        let refusal = AppKineticsError(.locked, "No more.")
        XCTAssertEqual(bench.send(.dismissed(bench.ticket("b"), refusal)), ["refuse b locked"])
        XCTAssertEqual(bench.ask(), [])
        XCTAssertEqual(bench.answer("right", by: "a"), ["give 1 right"])
    }

    func testAnswerThatComesDuringACheckIsTakenNext() {
        let bench = twoAsked()
        bench.answer("wrong", by: "b")
        XCTAssertEqual(bench.answer("right", by: "a"), [])
        XCTAssertEqual(bench.ask(), ["ask b", "give 1 right"])
    }

    func testAnswerNeverPassesToAnotherQuestion() {
        let bench = twoAsked()
        bench.answer("right", by: "b")
        bench.answer("late", by: "a")
        let choice = Prompt(kind: .newPassword, message: "Choose:")
        XCTAssertEqual(bench.ask(choice, of: .trusted(proven: bench.ticket("b"))), ["ask b"])
    }

    func testOnlyTheAskedWaiterCanAnswer() {
        let bench = Bench()
        bench.join("a", .askpass)
        bench.join("b", .askpass)
        bench.ask()
        XCTAssertEqual(bench.answer("forged", by: "b", number: "a"), [])
    }

    func testAppIsNeverAskedForAConfirmation() {
        let bench = Bench()
        bench.join("a", .ownPrompter, for: .own)
        XCTAssertEqual(bench.ask(Prompt(kind: .confirmation, message: "Sure?"), of: .trusted(proven: nil)), ["show"])
        XCTAssertEqual(bench.failShowing(), ["tell a"])
        XCTAssertEqual(bench.wait(60), [])
    }

    func testUnlockOvertakesSilentDialoguesAfterOneTurn() {
        let bench = Bench()
        bench.join("a", .ownPrompter, for: .own)
        bench.ask()
        XCTAssertEqual(bench.join("b", .ownPrompter, for: .own), ["create 2"])
        XCTAssertEqual(bench.join("c", .askpass), ["create 3"])
        XCTAssertEqual(bench.wait(19), [])
        XCTAssertEqual(bench.wait(1), ["start 3"])
        XCTAssertEqual(bench.ask(in: 3), ["ask c"])
        bench.answer("right", by: "c")
        XCTAssertEqual(bench.send(.finished(3, done)), ["settle c", "start 2"])
        XCTAssertEqual(bench.answer("right", by: "a"), ["give 1 right"])
    }

    func testDialogueAtWorkIsNotOvertaken() {
        let bench = Bench()
        bench.join("a", .terminal, for: .own)
        bench.join("b", .terminal)
        XCTAssertEqual(bench.wait(60), [])
        XCTAssertEqual(bench.send(.finished(1, done)), ["settle a", "start 2"])
    }

    func testUnlockByAnotherDialogueTakesTheSharedPromptAway() {
        let bench = Bench()
        bench.join("a", .terminal, for: .own)
        bench.ask()
        bench.join("b", .terminal)
        bench.wait(20)
        bench.ask(in: 2)
        bench.answer("right", by: "a")
        XCTAssertEqual(bench.send(.unlocked(by: 1)), ["withdraw b", "settle b", "cancel 2"])
    }

    func testDelegatesPrompterShowsOneQuestionAtATimeAndEachHasItsFullTime() {
        let bench = Bench(hasOwnPrompter: true)
        bench.join("a", .terminal, for: .own)
        XCTAssertEqual(bench.ask(), ["show"])
        bench.join("b", .terminal)
        XCTAssertEqual(bench.wait(20), ["start 2"])
        XCTAssertEqual(bench.ask(in: 2), [])
        XCTAssertEqual(bench.wait(100), ["hide", "fail 1 timedOut", "show"])
        XCTAssertEqual(bench.wait(119), [])
        XCTAssertEqual(bench.failShowing(), ["fail 2 general"])
    }

    func testVolunteerTakesOverFromEveryPrompt() {
        let bench = twoAsked()
        XCTAssertEqual(bench.volunteer(for: .assist), ["withdraw a", "withdraw b", "ask unlock"])
        XCTAssertEqual(bench.wait(60), [])
    }

    func testVolunteerLeavesAnotherCommandItsQuestion() {
        let bench = Bench()
        bench.join("passwd", .terminal, for: .own, isCommandLine: true)
        bench.ask()
        XCTAssertEqual(bench.volunteer(for: .assist), ["settle unlock"])
    }

    func testVolunteerIsLetGoWhenTheAppThatItHelpsLeaves() {
        let bench = Bench()
        bench.join("a", .ownPrompter, for: .own)
        bench.ask()
        bench.volunteer(for: .assist)
        XCTAssertEqual(bench.send(.left(bench.ticket("a"))), ["withdraw unlock", "settle unlock", "cancel 1"])
        XCTAssertEqual(bench.volunteer(for: .unlock), ["create 2"])
        XCTAssertEqual(bench.ask(), ["fail 1 cancelled"])
        XCTAssertEqual(bench.send(.finished(1, done)), ["start 2"])
    }

    func testAppHasOneQuestionOfItsOwn() {
        let bench = Bench()
        bench.join("first", .ownPrompter, for: .own, app: "a")
        XCTAssertEqual(bench.join("second", .ownPrompter, for: .own, app: "a"), ["refuse second limitExceeded"])
        XCTAssertEqual(bench.join("third", .ownPrompter, app: "a"), ["create 2"])
        XCTAssertEqual(bench.send(.left(bench.ticket("third"))), ["cancel 2"])
    }
}
