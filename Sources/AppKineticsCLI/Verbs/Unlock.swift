import AppKinetics

extension Verb {
    static let unlock: Verb = Verb(
        name: "unlock", summary: "Give the password ahead of time, or for a command that is waiting for it.",
        example: "appkinetics unlock"
    ) { invocation in
        try await Person(home: invocation.home).unlock()
        return Output(json: ["locked": false], text: "Unlocked.")
    }
}
