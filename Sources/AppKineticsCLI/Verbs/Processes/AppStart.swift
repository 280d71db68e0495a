import AppKinetics
import KineticsProtocol
import KineticsSystem

extension Verb {
    static let appStart: Verb = Verb(
        name: "app start", summary: "Launch an app, or bring it to the front if it is running.",
        operands: [Operand("BUNDLE")],
        details: "It ends once the app is ready. To run a program on this terminal instead, use app run.",
        example: "appkinetics app start com.example.notes"
    ) { invocation in
        let bundleID = invocation.arguments[0]
        let started = try await invocation.start(bundleID)
        let state = started.wasRunning ? "\(bundleID) is running already" : "Started \(bundleID)"
        return Output(json: .dictionary(started.fields(for: bundleID)), text: "\(state), as process \(started.pid).")
    }
}

extension Invocation {
    /// Nothing of an installed app may run before the person has approved it.
    func approveIfNeeded(_ bundleID: String) async throws {
        if try await app(bundleID).awaitsApproval == true { try await person.approveDropIn(bundleID) }
    }

    /// Has the person approve the app or give the password, where that is what it lacks.
    func start(_ bundleID: String) async throws -> StartedApp {
        let request = StartApp(
            bundleID: bundleID, display: OpenChannel.ownDisplay, activationToken: Environment["XDG_ACTIVATION_TOKEN"])
        try await approveIfNeeded(bundleID)
        do {
            return try await ask(request)
        } catch let error as AppKineticsError where error.code == .locked {
            try await person.unlock()
            return try await ask(request)
        }
    }
}

extension StartedApp {
    func fields(for bundleID: String) -> [String: Value] {
        ["bundleID": .string(bundleID), "pid": .integer(Int64(pid)), "wasRunning": .bool(wasRunning)]
    }
}
