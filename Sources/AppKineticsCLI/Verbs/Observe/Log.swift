import FoundationEssentials
import KineticsModel
import KineticsProtocol
import KineticsSystem

extension Verb {
    static let log: Verb = Verb(
        name: "log", summary: "Show the audit log, oldest first.",
        options: [
            Option("--app", value: "BUNDLE", help: "Only entries about this app, and calls to it."),
            Option("--event", value: "NAME", help: "Only this kind, such as refused, call or filesRead.").repeating,
            Option(
                "--since", value: "TIME",
                help: "Only from this time on: 2030-01-31, 2030-01-31T09:00:00Z, or an age such as 90m, 12h or 7d."),
            Option("--limit", value: "COUNT", help: "The latest so many. The default is 200."),
        ], example: "appkinetics log --event refused --since 1d"
    ) { invocation in
        let arguments = invocation.arguments
        guard let limit = Int(arguments.value("--limit") ?? "200"), limit > 0 else {
            throw UsageError("--limit needs a whole number above zero.")
        }
        let entries = try await invocation.ask(
            FetchLog(
                app: arguments.value("--app"), events: arguments.all("--event") ?? [],
                since: arguments.value("--since").map(time), limit: limit))
        let rows = entries.map { [$0.time.cell, $0.event, $0.app ?? "-", $0.detail] }
        return try Output(
            encoding: entries,
            text: Table.render(header: ["TIME", "EVENT", "APP", "DETAIL"], rows, empty: "There are no such entries."))
    }

    private static func time(_ text: String) throws -> Date {
        if let age = Duration(spelled: text) { return Date() - age / .seconds(1) }
        guard let date = ISO8601.date(from: text) ?? ISO8601.date(from: text + "T00:00:00Z") else {
            throw UsageError(
                "--since needs a date such as 2030-01-31, a time such as 2030-01-31T09:00:00Z, or an age such as 12h.")
        }
        return date
    }
}
