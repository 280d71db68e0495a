import AppKinetics
import KineticsSystem

extension Verb {
    static let subscribe: Verb = Verb(
        name: "subscribe", summary: "Print the events of a topic, one line of JSON each, until stopped.",
        operands: [Operand("TOPIC")],
        options: [.actAs, .background, Option("--from", value: "BUNDLE", help: "Only events from this app.")],
        details: """
            The word "ready" on standard error says that no later event is missed unnoticed. If the output is read too
            slowly, the oldest events are dropped and counted. It goes on after a restart of the broker.
            """,
        example: "appkinetics subscribe --as com.example.shell com.example.note-saved"
    ) { invocation in
        let topic = invocation.arguments[0]
        let sender = invocation.arguments.value("--from")
        try Identifier.checkTopic(topic)
        if let sender { try Identifier.checkBundleID(sender) }
        try await invocation.actingByAnyRoute { app in
            let subscription = try await app.subscribe(topic, from: sender)
            try? Descriptor.standardError.write("ready\n")
            try await EventPrinter(topic: topic, loop: invocation.loop).follow(subscription)
        }
        return .none
    }
}

private struct EventPrinter {
    /// How long a reader has, after a signal, to take the events that had come before it.
    private static let lastLines: Duration = .milliseconds(500)

    let topic: String
    let loop: EventLoop

    /// A signal is the usual way to stop, and no failure. Publishers have been told that the events which the process
    /// holds are delivered, so those are still printed.
    func follow(_ subscription: any EventFeed) async throws {
        let ended = Promise<Void>()
        let printing = Task(executorPreference: loop) {
            do {
                try await StandardOutput.whileRead(on: loop) { try await print(subscription) }
                ended.succeed(())
            } catch {
                ended.fail(error)
            }
        }
        do {
            try await ended.value
        } catch  where Task.isCancelled {
            await subscription.stop()
            let deadline = Task(executorPreference: loop) {
                try await loop.sleep(for: Self.lastLines)
                printing.cancel()
            }
            await printing.value
            deadline.cancel()
        }
    }

    private func print(_ subscription: any EventFeed) async throws {
        var printer = LinePrinter()
        do {
            try await subscription.read { event, moreFollows in
                try await printer.print(line(for: event), moreFollows: moreFollows)
            }
            try await printer.flush()
        } catch {
            try? await printer.flush()
            throw error
        }
    }

    private func line(for event: TopicEvent<Value>) -> Value {
        switch event {
        case .published(let sender, let params): ["sender": .string(sender), "topic": .string(topic), "params": params]
        case .dropped(let count): ["dropped": .integer(Int64(count))]
        }
    }
}
