import KineticsProtocol
import KineticsSystem

/// How many greetings and requests one app gets in a turn of the loop.
///
/// A connection that comes over the budget is not read until a later turn, when the app's waiting connections go on in
/// order. So a flood costs other apps the same little time each turn, over however many connections it comes.
final class ControlBudget {
    private var spent: Int = 0
    private var waiting: Queue<() -> Void> = Queue()
    private var isRenewalDue: Bool = false

    /// Counts a message that has been handled, and returns whether its connection may go on in this turn.
    func spend(on loop: EventLoop) -> Bool {
        spent += 1
        scheduleRenewal(on: loop)
        return spent < Limits.controlMessagesPerTurn
    }

    /// For a connection that `spend` has stopped.
    func resumeLater(_ resume: @escaping () -> Void) { waiting.append(resume) }

    private func scheduleRenewal(on loop: EventLoop) {
        guard !isRenewalDue else { return }
        isRenewalDue = true
        // The loop polls its sockets between any two runs of what has been posted.
        LoopBound(self, on: loop).post { $0.renew(on: loop) }
    }

    private func renew(on loop: EventLoop) {
        isRenewalDue = false
        spent = 0
        for _ in 0..<Limits.controlMessagesPerTurn where spent < Limits.controlMessagesPerTurn {
            waiting.popFirst()?()
        }
        if !waiting.isEmpty { scheduleRenewal(on: loop) }
    }
}
