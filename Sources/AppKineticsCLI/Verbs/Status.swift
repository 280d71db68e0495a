import KineticsModel
import KineticsProtocol
import KineticsSystem

extension Verb {
    static let status: Verb = Verb(
        name: "status",
        summary: "Show the broker, the lock, waiting prompts, the connected apps, and topics.",
        details: "It exits with 1 if no broker answers.", example: "appkinetics status --json"
    ) { invocation in
        let status = try await invocation.ask(FetchStatus())
        let mode = status.development ? ", in development mode" : ""
        let head = Table.render(
            [
                ["Broker:", "version \(status.version), process \(status.pid)\(mode)"],
                ["State:", status.lockState],
                ["Delegates:", status.delegates.cell],
            ] + (status.prompts ?? []).flatMap { [["Waiting:", $0.summary], ["", $0.question]] })
        let rows = status.apps.map {
            [$0.bundleID, $0.processes, String($0.channels), String($0.lanes ?? 0), $0.queue]
        }
        let table = Table.render(
            header: ["APP", "PIDS", "CHANNELS", "LANES", "QUEUED"], rows, empty: "No apps are connected.")
        let notes = status.apps.flatMap(\.notesOnFullCallers).joined(separator: "\n")
        let topics = Table.render(
            header: ["TOPIC", "SUBSCRIBED", "LAUNCHED FOR IT"],
            (status.topics ?? []).map { [$0.topic, $0.subscribers.cell, $0.registered.cell] }, empty: "")
        return try Output(
            encoding: status, text: [head, table, topics, notes].filter { !$0.isEmpty }.joined(separator: "\n\n"))
    }
}

extension BrokerStatus {
    fileprivate var lockState: String {
        if lockedOut { return "locked out after \(wrongPasswords) wrong passwords" }
        guard locked else { return "unlocked" }
        guard wrongPasswords > 0 else { return "locked" }
        return
            "locked; wrong passwords so far: \(wrongPasswords). See whose with: appkinetics log --event wrongPassword"
    }
}

extension ConnectedApp {
    private static let mostPIDsShown: Int = 4

    fileprivate var processes: String {
        let shown = pids.prefix(Self.mostPIDsShown).cell
        return pids.count > Self.mostPIDsShown ? "\(shown) and \(pids.count - Self.mostPIDsShown) more" : shown
    }

    fileprivate var queue: String {
        let files = queuedDescriptors > 0 ? " and \(queuedDescriptors) files" : ""
        return (queuedBytes + unreadBytes).byteSize + files + (queueFull ? " (full: it is not reading)" : "")
    }

    fileprivate var notesOnFullCallers: [String] {
        (fullCallers ?? []).map {
            "\($0) has filled its share of the handlers of \(bundleID), so its requests wait.".printable
        }
    }
}
