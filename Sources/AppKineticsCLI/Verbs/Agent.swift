import AppKinetics

extension Verb {
    static let agent: Verb = Verb(
        name: "agent", summary: "Run the built-in authentication delegate.",
        details: "The broker starts it when it is needed, so there is seldom a reason to.", example: "appkinetics agent"
    ) { invocation in
        try await Agent(home: invocation.home).waitUntilDone()
        return .none
    }
}
