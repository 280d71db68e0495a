import KineticsProtocol

extension Option {
    static let user: Option = Option("--user", value: "EMAIL", help: "The user that the app is for.")
}

extension Verb {
    static let accessKeyIssue: Verb = Verb(
        name: "access-key issue", summary: "Print a key that activates an app once.", operands: [Operand("BUNDLE")],
        options: [
            Option.user.required,
            Option("--expires-in", value: "SECONDS", help: "How long it is good for. The default is a day."),
        ],
        example: "appkinetics access-key issue com.example.echo --user user@example.com"
    ) { invocation in
        let arguments = invocation.arguments
        let lifetime = try arguments.seconds("--expires-in").map { Int($0.components.seconds) }
        let issued = try await invocation.ask(
            IssueAccessKey(bundleID: arguments[0], user: arguments.required("--user"), lifetimeSeconds: lifetime))
        return try Output(encoding: issued, text: issued.key)
    }
}
