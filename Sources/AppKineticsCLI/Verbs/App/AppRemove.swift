import KineticsProtocol

extension Verb {
    static let appRemove: Verb = Verb(
        name: "app remove", summary: "Remove an app's registration and activation.", operands: [Operand("BUNDLE")],
        options: [Option("--wipe", help: "Destroy its container too.").destructive],
        details: "Its container stays, for a later activation to adopt, unless --wipe is given.",
        isDestructive: true, example: "appkinetics app remove com.example.echo"
    ) { invocation in
        let bundleID = invocation.arguments[0]
        let wipe = invocation.arguments.has("--wipe")
        let request = RemoveApp(bundleID: bundleID, wipe: wipe)
        let dropIn = try? await invocation.app(bundleID).registration.dropIn
        if wipe {
            try await invocation.wipe(bundleID, by: request)
        } else {
            try await invocation.ask(request)
        }
        if let dropIn {
            Console.say(
                "\(bundleID) stays listed, and is not activated, until the package with \(dropIn.quoted) is removed.")
        }
        return Output(
            json: ["bundleID": .string(bundleID), "wiped": .bool(wipe)],
            text: wipe ? "Removed \(bundleID) and its data." : "Removed \(bundleID). Its data is kept.")
    }
}
