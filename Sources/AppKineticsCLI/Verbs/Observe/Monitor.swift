import AppKinetics
import FoundationEssentials
import KineticsProtocol
import KineticsSystem

extension Verb {
    static let monitor: Verb = Verb(
        name: "monitor",
        summary: "Show calls, streams and events as they end: when, who, what, how large, how long, and the outcome.",
        options: [Option("--app", value: "BUNDLE", help: "Only calls from or to this app.")],
        details:
            "Parameters and files are sealed, so they cannot be shown. If the output is read too slowly, lines are dropped and counted. It goes on after a restart of the broker. With --json each line is one object.",
        example: "appkinetics monitor --app com.example.notes"
    ) { invocation in
        var feed = try await CallFeed(invocation)
        Console.say("Monitoring. Press Ctrl-C to stop.")
        while true {
            do {
                try await feed.show(as: invocation.arguments)
                return .none
            } catch let error as AppKineticsError where error.code == .brokerUnavailable {
                Console.say("The broker has gone. Waiting \(Limits.resumption.inSeconds) for it to return.")
                feed = try await CallFeed.reconnect(invocation)
                Console.say("Monitoring again. Calls may have been missed meanwhile.")
            }
        }
    }
}

/// The calls that one broker reports.
private struct CallFeed {
    private static let retryInterval: Duration = .milliseconds(100)

    private let link: BrokerLink
    private let batches: AsyncThrowingStream<MonitorBatch, any Error>
    /// Calls that came while too many batches were waiting to be printed.
    private let overflow: Guarded<Int> = Guarded(0)

    init(_ invocation: Invocation) async throws {
        let (stream, feed) = AsyncThrowingStream.makeStream(
            of: MonitorBatch.self, bufferingPolicy: .bufferingOldest(16))
        batches = stream
        link = try await BrokerLink.administer(invocation.home, on: invocation.loop)
        invocation.loop.withLock { [link, overflow] in
            link.onEnd = { feed.finish(throwing: $0) }
            link.onNotice = { message in
                guard let batch = try? message.content(MonitorBatch.self), case .dropped = feed.yield(batch) else {
                    return
                }
                overflow.withLock { $0 += batch.calls.count + batch.dropped }
            }
        }
        do {
            try await link.request(StartMonitor())
        } catch {
            link.close()
            throw error
        }
    }

    /// Waits for the next broker for as long as an app's calls would.
    static func reconnect(_ invocation: Invocation) async throws -> CallFeed {
        let deadline = Instant.now + Limits.resumption
        while true {
            do {
                return try await CallFeed(invocation)
            } catch let error as AppKineticsError where error.code == .brokerUnavailable && Instant.now < deadline {
                try await invocation.loop.sleep(for: retryInterval)
            }
        }
    }

    /// Prints calls until the link ends or the task is cancelled.
    func show(as arguments: Arguments) async throws {
        defer { link.close() }
        let app = arguments.value("--app")
        let asJSON = arguments.has(Option.json.name)
        for try await batch in batches {
            var lines = try batch.calls.filter { app == nil || app == $0.sender || app == $0.provider }.map {
                asJSON ? try Value(encoding: $0).description : $0.timeOfDay + $0.line
            }
            let dropped = batch.dropped + overflow.withLock { exchange(&$0, with: 0) }
            if dropped > 0 {
                let note = "(\(dropped) calls were dropped, as the monitor fell behind)"
                lines.append(asJSON ? "{\"dropped\":\(dropped)}" : note)
            }
            let text = lines.map { $0 + "\n" }.joined()
            try await StandardOutput.write(text.nativeBytes)
        }
        try Task.checkCancellation()
    }
}

extension ObservedCall {
    /// In UTC, as the audit log has it.
    fileprivate var timeOfDay: String {
        guard let time else { return "" }
        return Date.ISO8601FormatStyle().time(includingFractionalSeconds: true).format(time) + "Z  "
    }

    fileprivate var line: String {
        let files = attachments == 0 ? "" : " + \(attachments) file\(attachments == 1 ? "" : "s")"
        let time = microseconds < 10_000 ? "\(microseconds) µs" : "\(microseconds / 1000) ms"
        guard outcome != "published", outcome != "noSubscribers" else {
            // A topic has no version, and an event takes no time.
            let receiver = provider.isEmpty ? "(nobody)" : provider
            return "\(sender) -> \(receiver)  \(service) (event)  \(bytes.byteSize)  \(outcome)".printable
        }
        let subject = "\(service)@\(version) \(method)\(isStream == true ? " (stream)" : "")"
        return "\(sender) -> \(provider)  \(subject)  \(bytes.byteSize)\(files)  \(time)  \(outcome)".printable
    }
}
