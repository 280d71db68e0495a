import KineticsProtocol
import KineticsSystem

extension Verb {
    static let status: Verb = Verb(
        name: "status", summary: "Show the broker, the lock, and the connected apps with what they have queued.",
        details: "It exits with 1 if no broker answers.", example: "appkinetics status --json"
    ) { invocation in
        let status = try await invocation.ask(FetchStatus())
        let head = Table.render([
            [
                "Broker:",
                "version \(status.version), process \(status.pid)\(status.development ? ", in development mode" : "")",
            ],
            [
                "State:",
                status.lockedOut
                    ? "locked out after \(status.wrongPasswords) wrong passwords"
                    : status.locked ? "locked" : "unlocked",
            ],
            ["Delegates:", status.delegates.cell],
        ])
        let rows = status.apps.map { app in
            let files = app.queuedDescriptors > 0 ? " and \(app.queuedDescriptors) files" : ""
            let queue =
                (app.queuedBytes + app.unreadBytes).byteSize + files
                + (app.queueFull ? " (full: it is not reading)" : "")
            return [app.bundleID, app.pids.cell, String(app.channels), queue]
        }
        return try Output(
            encoding: status,
            text: head + "\n\n"
                + Table.render(header: ["APP", "PIDS", "CHANNELS", "QUEUED"], rows, empty: "No apps are connected."))
    }
}
