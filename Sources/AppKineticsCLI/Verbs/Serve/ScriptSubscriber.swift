import AppKinetics
import Glibc
import KineticsContainer
import KineticsSandbox
import KineticsSystem

/// Runs a script app's handler for an event.
struct ScriptSubscriber: Sendable {
    let command: Command
    let sandbox: Bubblewrap?
    let app: Application
    let slots: HandlerSlots
    let log: AppLog
    let loop: EventLoop
    let isLaunched: Bool

    /// Returns whether the handler was started.
    @Sendable
    func handle(_ event: RegisteredTopics.Event) async -> Bool {
        let topic = event.topic
        let sender = event.sender
        do {
            // Events count as the app's own, so that a publisher whose calls hang cannot hold up a whole topic.
            let outcome = try await slots.withSlot(.call, for: app.bundleID) {
                let input = try await Workers.run { _ in try Command.input(holding: event.params) }
                try Task.checkCancellation()
                var handler = command.handlingEvent(of: topic, from: sender, input: input, dropped: event.dropped)
                let errors = LogWriter(to: log, as: .handler, pid: getpid(), prefix: "\(topic): ")
                defer { errors.end() }
                handler.errorReader = errors.write
                let enclosure = try sandbox?.enclose(&handler)
                // Nobody waits for a reply or for progress, so both are thrown away.
                let outcome = try await handler.run(on: loop, sideReader: { _ in }) { output in
                    while try await output.read() != nil {}
                }
                try await enclosure?.checkHasRun(after: outcome.status, on: loop)
                return outcome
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
        return isLaunched ? "See what it said with: appkinetics app logs \(app.bundleID)" : outcome.errors
    }
}
