import KineticsModel
import KineticsProtocol
import KineticsSystem

/// What to run for an app.
struct LaunchPlan: Sendable {
    struct Occasion {
        /// The caller's display variables.
        let display: [String: String]
        /// Whether the app is wanted as a delegate or a helper.
        let isForUnlocking: Bool
    }

    let bundleID: String
    /// That of the registration which the plan was made from.
    let revision: Int
    let words: [String]
    let folder: String
    /// What the app needs on top of the user's environment.
    let variables: [String: String]

    init(for bundleID: String, occasion: Occasion, broker: Broker) throws {
        func commandLine() throws -> String {
            // An upgrade may have removed the program that was beside the broker when it started.
            let known = broker.configuration.commandLine
            guard let path = known.flatMap({ Path.program(named: $0) ?? Path.program(named: Path.name(of: $0)) }) else {
                throw AppKineticsError(
                    .launchFailed,
                    "The appkinetics program is neither beside the broker nor on its PATH. Install AppKinetics again.")
            }
            return path
        }
        self.bundleID = bundleID
        revision = broker.registry.apps[bundleID]?.revision ?? 0
        var variables = ["APPKINETICS_APP": bundleID, "APPKINETICS_LAUNCHED": String(revision)]
        variables["APPKINETICS_HOME"] = broker.home.root
        for name in OpenChannel.displayVariables { variables[name] = occasion.display[name] }
        if occasion.isForUnlocking { variables["APPKINETICS_LAUNCHED_TO_UNLOCK"] = "1" }
        // A user manager may not have the broker's own idea of where the home is.
        if broker.home.root == nil { variables["XDG_DATA_HOME"] = Environment["XDG_DATA_HOME"] }
        self.variables = variables
        guard bundleID != Product.agentID else {
            (words, folder) = ([try commandLine(), "agent"], "/")
            return
        }
        let app = try broker.registry.app(bundleID)
        guard app.isInstalled else {
            throw AppKineticsError(
                .launchFailed,
                "Its program \((app.registration.program?.path ?? "").quoted) is missing or not executable. Install it, or register the app again."
            )
        }
        switch app.registration.program {
        case .executable(let path):
            (words, folder) = ([path], Environment["HOME"].flatMap { Files.exists($0) ? $0 : nil } ?? "/")
        case .script(let handler, let recorded):
            guard Files.exists(recorded) else {
                throw AppKineticsError(
                    .launchFailed, "Its folder \(recorded.quoted) is gone. Register the app again from another.")
            }
            (words, folder) = ([try commandLine(), "serve", "--as", bundleID, "--"] + handler, recorded)
        case nil where occasion.isForUnlocking: (words, folder) = ([try commandLine(), "serve", "--as", bundleID], "/")
        case nil:
            throw AppKineticsError(
                .launchFailed,
                "It has no executable or handler. Register one, or run: appkinetics serve --as \(bundleID) -- HANDLER")
        }
    }
}

protocol Spawner {
    /// `onExit` gets the end of a sentence, such as "exited with status 3", under the loop's lock.
    func start(_ plan: LaunchPlan, onExit: @escaping (String) -> Void) throws -> any LaunchedProcess
    /// Stops following what was started, and leaves it running.
    func stop()
}

protocol LaunchedProcess {
    /// A sentence that says where its output goes.
    var outputHint: String { get }
    func terminate()
}
