import KineticsModel
import KineticsProtocol
import KineticsSystem

extension Verb {
    static let monitor: Verb = Verb(
        name: "monitor", summary: "Show calls as they end: who, what, how large, how long, and the outcome.",
        options: [Option("--app", value: "BUNDLE", help: "Only calls from or to this app.")],
        details:
            "Parameters and files are sealed, so they cannot be shown. If the output is read too slowly, lines are dropped and counted. With --json each line is one object.",
        example: "appkinetics monitor --app com.example.notes"
    ) { invocation in
        let app = invocation.arguments.value("--app")
        let asJSON = invocation.arguments.has(Option.json.name)
        let (batches, feed) = AsyncThrowingStream.makeStream(
            of: MonitorBatch.self, bufferingPolicy: .bufferingOldest(16))
        let overflow = Guarded(0)
        return try await invocation.administering { link in
            invocation.loop.withLock {
                link.onEnd = { feed.finish(throwing: $0) }
                link.onNotice = { message in
                    guard let batch = try? message.content(MonitorBatch.self), case .dropped = feed.yield(batch) else {
                        return
                    }
                    overflow.withLock { $0 += batch.calls.count + batch.dropped }
                }
            }
            try await link.request(StartMonitor())
            Console.say("Monitoring. Press Ctrl-C to stop.")
            for try await batch in batches {
                var lines = try batch.calls.filter { app == nil || app == $0.sender || app == $0.provider }.map {
                    asJSON ? try Value(encoding: $0).description : $0.line
                }
                let dropped = batch.dropped + overflow.withLock { exchange(&$0, with: 0) }
                if dropped > 0 {
                    let note = "(\(dropped) calls were dropped, as the monitor fell behind)"
                    lines.append(asJSON ? "{\"dropped\":\(dropped)}" : note)
                }
                let text = lines.map { $0 + "\n" }.joined()
                try await Workers.run { _ in try Descriptor.standardOutput.write(text) }
            }
            try Task.checkCancellation()
            return .none
        }
    }
}

extension ObservedCall {
    fileprivate var line: String {
        let files = attachments == 0 ? "" : " + \(attachments) file\(attachments == 1 ? "" : "s")"
        let time = microseconds < 10_000 ? "\(microseconds) µs" : "\(microseconds / 1000) ms"
        return
            "\(sender) -> \(provider)  \(service)@\(version) \(method)  \(bytes.byteSize)\(files)  \(time)  \(outcome)"
            .printable
    }
}
