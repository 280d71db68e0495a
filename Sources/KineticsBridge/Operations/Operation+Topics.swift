import AppKinetics
import KineticsCatalog

extension Operation {
    static let topics: [Operation] = [publish, subscribe]

    /// What a client has been given can no longer be dropped in favour of newer events, so batches are short.
    private static let eventsPerBatch: Int = 256

    private static let publish: Operation = Operation("publish", ["topic", "params", "events"]) { input in
        let fields = input.fields
        let topic = try fields.text("topic")
        guard fields["events"] == nil || fields["params"] == nil else {
            throw fields.problem("events", #"stands in for "params". Give one of the two."#)
        }
        let events = try fields.array("events") ?? [fields["params"] ?? .null]
        return { [app = input.app] in
            let outcome = try await app.publish(topic, contentsOf: events)
            return ["delivered": .integer(Int64(outcome.delivered)), "givenUp": .integer(Int64(outcome.givenUp))]
        }
    }

    private static let subscribe: Operation = Operation("subscribe", ["topic", "from"]) { input in
        let topic = try input.fields.text("topic")
        let sender = try input.fields.string("from")
        try input.handles.checkRoom()
        return { [app = input.app, handles = input.handles] in
            let subscription = try await app.subscribe(topic, from: sender)
            let batches = Batches(on: app.executor, handles: handles) { offer in
                var events = subscription.makeAsyncIterator()
                var batch: [Value] = []
                while let event = try await events.next() {
                    batch.append(describe(event, of: topic))
                    guard !events.hasBufferedItem || batch.count >= eventsPerBatch else { continue }
                    try await offer { [batch] in Batches.items(batch) }
                    batch = []
                }
                return nil
            }
            return ["handle": handles.add(batches)]
        }
    }

    private static func describe(_ event: TopicEvent<Value>, of topic: String) -> Value {
        switch event {
        case .published(let sender, let params): ["sender": .string(sender), "topic": .string(topic), "params": params]
        case .dropped(let count): ["dropped": .integer(Int64(count))]
        }
    }
}
