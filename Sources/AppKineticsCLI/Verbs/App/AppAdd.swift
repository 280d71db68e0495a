import AppKinetics
import KineticsProtocol
import KineticsSystem

extension Verb {
    static let appAdd: Verb = Verb(
        name: "app add", summary: "Register and activate apps, with one prompt in all.",
        operands: [.anyNumber("FILE")],
        options: RegistrationOptions.all + [
            Option(
                "--background", value: "DURATION",
                help: "Let it work while the apps are locked, for so long after the password was typed, such as 24h."),
            Option("--user", value: "EMAIL", help: "The user that it is for. By default, that of your other apps."),
            Option("--yes", help: "Do not ask for approval. The password is still needed if the apps are locked.")
                .destructive,
        ],
        command: .optional("HANDLER"),
        details: """
            FILE is an app file or a manifest. Options override it, and without one they describe the app as for app
            register. In a new home the prompt sets the password. Adding an app again upgrades it and keeps its data, and
            asks only if it wants more.
            """,
        example: "appkinetics app add converter.json"
    ) { invocation in
        let checked = try await Addition.all(for: invocation)
        let before = try await invocation.ask(FetchStatus())
        let additions = invocation.arguments.has(Option.yes.name) ? checked : try await approve(checked, invocation)
        var apps: [AppSummary] = []
        for addition in additions { apps.append(try await addition.carryOut(by: invocation)) }
        for app in apps { app.warnOfViolation() }
        if before.keyring == nil, try await invocation.ask(FetchStatus()).keyring?.hasPassword == true {
            Console.say(
                "If you forget the password, only a recovery code saves your data. Make one with: appkinetics recovery-code create"
            )
        }
        let lines = additions.map { "\($0.preview.user == nil ? "Added" : "Updated") \($0.request.bundleID)." }
        return Output(
            json: apps.count == 1 ? apps[0].json : .array(apps.map(\.json)), text: lines.joined(separator: "\n"))
    }

    /// An upgrade whose app is wiped or reset while the person is asked has become a new app, and is asked about as one.
    private static func approve(_ additions: [Addition], _ invocation: Invocation) async throws -> [Addition] {
        let question = additions.compactMap(\.preview.question).joined(separator: "\n")
        guard !question.isEmpty else { return additions }
        guard question.utf8.count <= Limits.approvalBytes else {
            throw AppKineticsError(.limitExceeded, "These apps are too many for one prompt. Add fewer at a time.")
        }
        try await invocation.person.approve(question)
        guard additions.contains(where: { $0.preview.user != nil }) else { return additions }
        var present: [Addition] = []
        for addition in additions { present.append(try await Addition(addition.request, invocation)) }
        let hasLostAnApp = zip(additions, present).contains { $0.preview.user != nil && $1.preview.user == nil }
        return hasLostAnApp ? try await approve(present, invocation) : additions
    }
}
