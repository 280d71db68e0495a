import AppKinetics
import KineticsProtocol
import KineticsSystem

extension Verb {
    static let activate: Verb = Verb(
        name: "activate", summary: "Activate an app with an access key from standard input, or by Easy Activation.",
        options: [
            .actAs, .user, Option("--easy", help: "Have an activated app vouch for it. You approve with the password."),
            Option("--helper", value: "BUNDLE", help: "The app that vouches. By default, the authentication delegate."),
        ],
        details: "The first activation sets the password. A container that is already there keeps its data.",
        example:
            "appkinetics access-key issue com.example.echo --user user@example.com | appkinetics activate --as com.example.echo --user user@example.com"
    ) { invocation in
        let arguments = invocation.arguments
        let isEasy = arguments.has("--easy")
        guard isEasy != arguments.has("--user"), isEasy || !arguments.has("--helper") else {
            throw UsageError("Give either --user EMAIL, or --easy with an optional --helper.")
        }
        let proof =
            isEasy
            ? ActivationProof(isEasy: true, helper: arguments.value("--helper"))
            : ActivationProof(user: arguments.value("--user"), accessKey: try await invocation.readCode("access key"))
        let isFirst = try await invocation.ask(FetchStatus()).keyring == nil
        var authorizer = try invocation.authorizer(for: arguments.required(Option.actAs.name))
        authorizer.activation = .with(proof)
        let app = try await invocation.acting(through: authorizer) {
            (bundleID: $0.bundleID, user: $0.user, hasPassword: $0.configuration.isProtectedByPassword)
        }
        // With an askpass program, a script is probably in charge, even on a terminal.
        if isFirst, app.hasPassword, Terminal.isAvailable, Environment["APPKINETICS_ASKPASS"] == nil {
            await offerRecoveryCode(invocation)
        }
        return Output(
            json: ["bundleID": .string(app.bundleID), "user": .string(app.user)],
            text: "Activated \(app.bundleID) for \(app.user).")
    }

    /// The code goes to the terminal, never to a pipe. The activation stands whatever happens here.
    private static func offerRecoveryCode(_ invocation: Invocation) async {
        do {
            let terminal = try Terminal()
            let question = "If you forget the password, only a recovery code saves your data. Make one now?"
            guard try await terminal.confirm(question) else {
                try terminal.show("You can make one later with: appkinetics recovery-code create\n")
                return
            }
            try await invocation.person.createRecoveryCode(isContinuing: true) {
                try terminal.show("Keep this away from this machine: \($0)\n")
            }
        } catch {
            Console.say("Making a recovery code failed. \(error)")
        }
    }
}
