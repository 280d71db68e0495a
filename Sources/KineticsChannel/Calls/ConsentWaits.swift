import KineticsModel
import KineticsProtocol
import KineticsSystem

/// The requests that wait for the person's consent, which is asked for one service at a time. Their deadlines stand still.
final class ConsentWaits {
    private struct Held {
        let call: PendingCall
        let since: Instant
    }

    private struct Wait {
        let target: Consumer.Target
        /// That of the first request that was refused.
        let route: Route
        var refused: [Held]
        /// Later requests for the same service, which must not overtake those.
        var following: [Held] = []

        var calls: [Held] { (refused + following).filter { !$0.call.hasEnded } }
    }

    private let scheduler: any Scheduler
    private let submit: (PendingCall) -> Void
    private var waits: [Wait] = []
    /// It is for the first of the waits.
    private var prompt: (any Cancellable)?
    /// Counts the prompts, since one that has been cancelled still reports.
    private var promptNumber: Int = 0
    private var unlocker: (any Unlocker)?

    /// `submit` puts a request on a channel again.
    init(on scheduler: any Scheduler, submit: @escaping (PendingCall) -> Void) {
        self.scheduler = scheduler
        self.submit = submit
    }

    var isEmpty: Bool { waits.isEmpty }

    func add(refused call: PendingCall, for route: Route, asking unlocker: any Unlocker) {
        self.unlocker = unlocker
        let held = hold(call)
        if let index = indexOfWait(for: route, at: call.target) {
            waits[index].refused.append(held)
        } else {
            waits.append(Wait(target: call.target, route: route, refused: [held]))
            askIfFree()
        }
    }

    /// Returns whether the request has to wait behind others.
    func holdIfFollowing(_ call: PendingCall) -> Bool {
        guard let route = call.route, let index = indexOfWait(for: route, at: call.target) else { return false }
        waits[index].following.append(hold(call))
        return true
    }

    /// A prompt goes when nobody is left to wait for it.
    func noteThatOneEnded() {
        func isDeserted(_ wait: Wait) -> Bool {
            wait.refused.allSatisfy(\.call.hasEnded) && wait.following.allSatisfy(\.call.hasEnded)
        }
        if waits.first.map(isDeserted) == true { prompt.take()?.cancel() }
        waits.removeAll(where: isDeserted)
        askIfFree()
    }

    func failAll(because reason: AppKineticsError) {
        prompt.take()?.cancel()
        unlocker = nil
        for held in exchange(&waits, with: []).flatMap(\.calls) { held.call.end(with: .failure(reason)) }
    }

    private func hold(_ call: PendingCall) -> Held {
        call.channel = nil
        return Held(call: call, since: scheduler.now)
    }

    private func indexOfWait(for route: Route, at target: Consumer.Target) -> Int? {
        waits.firstIndex { $0.target == target && $0.route.service.id == route.service.id }
    }

    private func askIfFree() {
        guard prompt == nil, let wait = waits.first else { return }
        promptNumber += 1
        prompt = unlocker?.askForConsent(to: wait.route, at: wait.target.address) { [weak self, promptNumber] failure in
            if self?.promptNumber == promptNumber, self?.prompt != nil { self?.personAnswered(failure) }
        }
    }

    private func personAnswered(_ failure: AppKineticsError?) {
        prompt = nil
        let wait = waits.removeFirst()
        for held in wait.calls {
            // A request for another method may not need the consent, and finds out for itself.
            if let failure, held.call.message?.route == wait.route.bytes {
                held.call.end(with: .failure(failure))
            } else {
                held.call.extendDeadline(forWaitSince: held.since, until: scheduler.now)
                submit(held.call)
            }
        }
        askIfFree()
    }
}
