import KineticsProtocol

extension Verb {
    static let appRemove: Verb = Verb(
        name: "app remove", summary: "Remove an app's registration and activation.", operands: [Operand("BUNDLE")],
        options: [Option("--wipe", help: "Destroy its container too.")],
        details: "Its container stays, for a later activation to adopt, unless --wipe is given.",
        example: "appkinetics app remove com.example.echo"
    ) { invocation in
        let (bundleID, wipe) = (invocation.arguments[0], invocation.arguments.has("--wipe"))
        let request = RemoveApp(bundleID: bundleID, wipe: wipe)
        if wipe {
            try await invocation.wipe(bundleID, by: request)
        } else {
            try await invocation.ask(request)
        }
        return Output(
            json: ["bundleID": .string(bundleID), "wiped": .bool(wipe)],
            text: "Removed \(bundleID)\(wipe ? " and its data" : ". Its data is kept").")
    }
}
