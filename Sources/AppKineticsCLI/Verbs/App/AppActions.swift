import KineticsContainer
import KineticsProtocol
import KineticsSystem

/// The actions of a management console.
extension Verb {
    static let appLock: Verb = action(
        .lock, done: "Locked", summary: "Shut an app until it is given an unlock key. Its data stays.")
    static let appBlock: Verb = action(
        .block, done: "Blocked", summary: "Keep an app from being shown or used. It goes on working in the background.",
        options: [Option("--message", value: "TEXT", help: "The reason, for the user.")])
    static let appUnblock: Verb = action(.unblock, done: "Unblocked", summary: "Lift the block that app block set.")
    static let appWipe: Verb = action(
        .wipe, done: "Wiped", summary: "Destroy an app's data and activation. Its registration stays.", options: [.yes])

    static let appUnlockKey: Verb = Verb(
        name: "app unlock-key", summary: "Print a key that lifts an app's remote lock once.",
        operands: [Operand("BUNDLE")],
        example: "appkinetics app unlock-key com.example.notes | appkinetics recover --as com.example.notes"
    ) { invocation in
        let issued = try await invocation.ask(IssueUnlockKey(bundleID: invocation.arguments[0]))
        return try Output(encoding: issued, text: issued.key)
    }

    private static func action(_ action: ConsoleAction, done: String, summary: String, options: [Option] = []) -> Verb {
        Verb(
            name: "app \(action.rawValue)", summary: summary, operands: [Operand("BUNDLE")], options: options,
            isDestructive: action != .unblock,
            example: "appkinetics app \(action.rawValue) com.example.notes"
        ) { invocation in
            let bundleID = try await invocation.app(invocation.arguments[0]).registration.bundleID
            let request = ActOnApp(bundleID: bundleID, action: action, message: invocation.arguments.value("--message"))
            if action == .wipe {
                try await invocation.confirm("Destroy all data of \(bundleID)?")
                try await invocation.wipe(bundleID, by: request)
            } else {
                try await invocation.ask(request)
            }
            let app = try await invocation.app(bundleID)
            if action == .unblock { app.warnOfViolation() }
            return Output(json: app.json, text: "\(done) \(bundleID).")
        }
    }
}

extension Invocation {
    /// Has the broker wipe an app, and says what of its data that does not reach.
    func wipe(_ bundleID: String, by request: some ControlRequest) async throws {
        let home = try await servedHome()
        let isActivated = (try? await app(bundleID).user) != nil
        let isMissing = try isActivated && !Files.isPresent(home.container(of: bundleID))
        try await askInTurn(request)
        if isMissing {
            Console.say(
                "Warning: \(bundleID) had no container in \(home.containers.quoted). If it was used with another XDG_DATA_HOME, wipe it again with that."
            )
        }
        for copy in (try? home.setAsideContainers(of: bundleID)) ?? [] {
            Console.say("Its data from before a reset is still in \(copy.quoted).")
        }
    }
}
