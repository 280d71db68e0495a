import AppKinetics
import KineticsProtocol
import KineticsSystem

/// Hands on the events of an app's registered topics: one at a time for a topic, and the topics side by side.
final class RegisteredTopics: Sendable {
    struct Event: Sendable {
        let topic: String
        let sender: String
        let params: Value
        /// How many were missed just before it.
        let dropped: Int
    }

    private static let refusalsByPolicy: [AppKineticsError.Code] = [
        .notAllowed, .serviceDisabled, .versionDisabled, .methodDisabled,
    ]

    private let app: Application
    private let loop: EventLoop
    private let handle: @Sendable (Event) async -> Bool
    private let tasks: Guarded<[Task<Void, Never>]> = Guarded([])

    /// `handle` returns whether the app got the event.
    init(of app: Application, loop: EventLoop, handle: @escaping @Sendable (Event) async -> Bool) {
        self.app = app
        self.loop = loop
        self.handle = handle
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
        let interest = Interest(topic: topic, sender: nil)
        do {
            // `subscribe` would ask for consent, and the requests that this process was launched for would wait for that.
            try await app.session.broker.request(CheckInterest(interest: interest))
        } catch let error as AppKineticsError where Self.refusalsByPolicy.contains(error.code) {
            Console.say("Warning: no events of \(topic) will come until the policy changes. \(error.message)")
        }
        return try await app.subscribe(regardlessOfPolicy: interest)
    }

    private func follow(_ subscription: Subscription, of topic: String) async {
        var dropped = 0
        do {
            for try await event in subscription {
                try Task.checkCancellation()
                switch event {
                case .dropped(let count):
                    dropped += count
                    Console.say("Warning: the app fell behind, and missed \(count) of the events of \(topic).")
                case .published(let sender, let params):
                    let event = Event(topic: topic, sender: sender, params: params, dropped: dropped)
                    let wasTaken = await app.whileBusy { await handle(event) }
                    dropped = wasTaken ? 0 : dropped + 1
                }
            }
            if dropped > 0 { try await app.leaveForNextProcess(missed: dropped, of: topic) }
        } catch {
            // The task was cancelled, or the app has lost its authorization, which ends `serve` with that error.
        }
    }
}
