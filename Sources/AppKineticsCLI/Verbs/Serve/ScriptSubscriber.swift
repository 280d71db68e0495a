import AppKinetics
import KineticsProtocol
import KineticsSystem

/// Runs a script app's handler once for each event: one at a time for a topic, and the topics side by side.
final class ScriptSubscriber: Sendable {
    private static let refusalsByPolicy: [AppKineticsError.Code] = [
        .notAllowed, .serviceDisabled, .versionDisabled, .methodDisabled,
    ]

    private let command: Command
    private let app: Application
    private let slots: HandlerSlots
    private let loop: EventLoop
    private let isLaunched: Bool
    private let tasks: Guarded<[Task<Void, Never>]> = Guarded([])

    init(command: Command, app: Application, slots: HandlerSlots, loop: EventLoop, isLaunched: Bool) {
        self.command = command
        self.app = app
        self.slots = slots
        self.loop = loop
        self.isLaunched = isLaunched
    }

    /// Call it before the app can retire, which throws away the events that are held for a subscription to come.
    func subscribe(to topics: [String]) async throws {
        for topic in topics {
            let subscription = try await subscription(to: topic)
            let task = Task(executorPreference: loop) { await self.follow(subscription, of: topic) }
            tasks.withLock { $0.append(task) }
        }
    }

    /// Waits until the events that the process still holds have been handled. Call it once the app has retired.
    func finish() async {
        let running = tasks.value
        await withTaskCancellationHandler {
            for task in running { await task.value }
        } onCancel: {
            for task in running { task.cancel() }
        }
    }

    /// Stops the handlers that run, and waits until they have gone.
    func stop() async {
        for task in tasks.value { task.cancel() }
        await finish()
    }

    /// A topic that policy forbids must not keep the app from its other work, and the policy may change.
    private func subscription(to topic: String) async throws -> Subscription {
        do {
            return try await app.subscribe(topic)
        } catch let error as AppKineticsError where Self.refusalsByPolicy.contains(error.code) {
            Console.say("Warning: no events of \(topic) will come until the policy changes. \(error.message)")
            return try await app.subscribe(regardlessOfPolicy: Interest(topic: topic, sender: nil))
        }
    }

    private func follow(_ subscription: Subscription, of topic: String) async {
        var dropped = 0
        do {
            for try await event in subscription {
                try Task.checkCancellation()
                switch event {
                case .dropped(let count):
                    dropped += count
                    Console.say("Warning: the handler fell behind, and missed \(count) of the events of \(topic).")
                case .published(let sender, let params):
                    let hasRun = await app.whileBusy { await handle(params, of: topic, from: sender, dropped: dropped) }
                    dropped = hasRun ? 0 : dropped + 1
                }
            }
            if dropped > 0 { try await app.leaveForNextProcess(missed: dropped, of: topic) }
        } catch {
            // The task was cancelled, or the app has lost its authorization, which ends `serve` with that error.
        }
    }

    /// Returns whether the handler was started.
    private func handle(_ params: Value, of topic: String, from sender: String, dropped: Int) async -> Bool {
        do {
            // Events count as the app's own, so that a publisher whose calls hang cannot hold up a whole topic.
            let outcome = try await slots.withSlot(.call, for: app.bundleID) {
                let input = try await Workers.run { _ in try Command.input(holding: params) }
                try Task.checkCancellation()
                let handler = command.handlingEvent(of: topic, from: sender, input: input, dropped: dropped)
                // Nobody waits for a reply or for progress, so both are thrown away.
                return try await handler.run(on: loop, sideReader: { _ in }) { output in
                    while try await output.read() != nil {}
                }
            }
            guard outcome.status != .exited(0) else { return true }
            let fault = try? await command.scriptFault(after: outcome.status)
            let headline = "The handler \(outcome.status) for an event of \(topic) from \(sender)."
            Console.say([headline, details(of: outcome), fault].compactMap { $0 }.joined(separator: "\n"))
            return true
        } catch {
            guard !Task.isCancelled else { return false }
            Console.say(
                "The handler did not run for an event of \(topic). \(AppKineticsError(wrapping: error).message)")
            return false
        }
    }

    /// What a handler says may quote the event, and the standard error of a launched app may go to the journal.
    private func details(of outcome: Command.Outcome) -> String? {
        guard !outcome.errors.isEmpty else { return nil }
        return isLaunched ? "To see what it says, run: appkinetics serve --as \(app.bundleID)" : outcome.errors
    }
}
