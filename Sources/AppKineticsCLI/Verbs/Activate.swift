import AppKinetics
import KineticsWire

extension Verb {
    static let activate: Verb = Verb(
        name: "activate", summary: "Activate an app with an access key from standard input.",
        options: [.actAs, Option.user.required],
        details: "The first activation sets the password. A container that is already there keeps its data.",
        example:
            "appkinetics access-key issue com.example.echo --user user@example.com | appkinetics activate --as com.example.echo --user user@example.com"
    ) { invocation in
        let proof = ActivationProof(
            user: invocation.arguments.value("--user"), accessKey: try await invocation.readCode("access key"))
        var authorizer = try invocation.authorizer(for: invocation.arguments.required(Option.actAs.name))
        authorizer.activation = .with(proof)
        return try await invocation.acting(through: authorizer) { app in
            Output(
                json: ["bundleID": .string(app.bundleID), "user": .string(app.user)],
                text: "Activated \(app.bundleID) for \(app.user).")
        }
    }
}
