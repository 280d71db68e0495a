import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Which app to start, and why.
struct LaunchOrder {
    let bundleID: String
    /// Nil for the built-in agent.
    let app: AppRecord?
    /// The caller's display variables.
    let display: [String: String]
    /// That of the channel for which the app is wanted.
    let purpose: ChannelPurpose

    var revision: Int { app?.revision ?? 0 }
}

/// What to run for an app. Making one asks the disk, so it is not for the loop.
struct LaunchPlan: Sendable {
    let bundleID: String
    let words: [String]
    let folder: String
    /// What the app needs on top of the user's environment.
    let variables: [String: String]
    /// The program is started through another, so a fault in its `#!` line shows only as an exit status.
    private var scriptFault: String?

    /// `commandLine` is where the `appkinetics` program was when the broker started.
    init(_ order: LaunchOrder, home: Home, commandLine: String?) throws {
        bundleID = order.bundleID
        variables = Self.variables(for: order, home: home)
        guard let registration = order.app?.registration else {
            words = [try Self.find(commandLine), "agent"]
            folder = "/"
            return
        }
        if let path = registration.program?.path, !Files.isExecutable(path) {
            throw AppKineticsError(
                .launchFailed,
                "Its program \(path.quoted) is missing or not executable. Install it, or register the app again.")
        }
        switch registration.program {
        case .executable(let path):
            words = [path]
            scriptFault = Script.fault(at: path)
            folder = Environment["HOME"].flatMap { Files.exists($0) ? $0 : nil } ?? "/"
        case .script(let handler, let recorded):
            guard Files.exists(recorded) else {
                throw AppKineticsError(
                    .launchFailed, "Its folder \(recorded.quoted) is gone. Register the app again from another.")
            }
            words = [try Self.find(commandLine), "serve", "--as", bundleID, "--"] + handler
            folder = recorded
        case nil where order.purpose.isUnlockTraffic:
            words = [try Self.find(commandLine), "serve", "--as", bundleID]
            folder = "/"
        case nil:
            throw AppKineticsError(
                .launchFailed,
                "It has no executable or handler. Register one, or run: appkinetics serve --as \(bundleID) -- HANDLER")
        }
    }

    /// Adds what may be wrong with the program to the sentence that says where its output goes.
    func addingFault(to outputHint: String) -> String {
        scriptFault.map { "\(outputHint)\n\($0)" } ?? outputHint
    }

    private static func variables(for order: LaunchOrder, home: Home) -> [String: String] {
        var variables = ["APPKINETICS_APP": order.bundleID, "APPKINETICS_LAUNCHED": String(order.revision)]
        variables["APPKINETICS_HOME"] = home.root
        for name in OpenChannel.displayVariables { variables[name] = order.display[name] }
        if order.purpose.isUnlockTraffic { variables["APPKINETICS_LAUNCHED_TO_UNLOCK"] = "1" }
        if order.purpose == .topic { variables["APPKINETICS_LAUNCHED_FOR_EVENT"] = "1" }
        // A user manager may not have the broker's own idea of where the home is.
        if home.root == nil { variables["XDG_DATA_HOME"] = Environment["XDG_DATA_HOME"] }
        return variables
    }

    /// An upgrade may have removed the program that was beside the broker when it started.
    private static func find(_ commandLine: String?) throws -> String {
        guard let commandLine,
            let path = Path.program(named: commandLine) ?? Path.program(named: Path.name(of: commandLine))
        else {
            throw AppKineticsError(
                .launchFailed,
                "The appkinetics program is neither beside the broker nor on its PATH. Install AppKinetics again.")
        }
        return path
    }
}
