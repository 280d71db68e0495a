import KineticsModel
import KineticsProtocol
import KineticsSystem

/// Says why a process is not taken for an app, and what to do. Of its arguments only the script is named, since the
/// others may be secrets and a refusal is logged.
struct ProgramRefusal {
    private let program: RunningProgram
    /// Nil for an ordinary program, whose first operand is no script.
    private let script: String?

    /// `runsScripts` says that the executable is an interpreter, even if its name is not known as one.
    init(of program: RunningProgram, runsScripts: Bool) {
        self.program = program
        script = runsScripts || program.interpreter != nil ? program.script : nil
    }

    static func hidden(_ process: ProcessID, claiming bundleID: String?) -> AppKineticsError {
        AppKineticsError(
            .wrongExecutable,
            "The broker cannot see which program process \(process.pid) runs, as it is set-user-ID, has capabilities or is not dumpable.\nStart it with: appkinetics app run \(bundleID ?? "BUNDLE")"
        )
    }

    static func disguised(_ process: ProcessID, claiming bundleID: String) -> AppKineticsError {
        AppKineticsError(
            .wrongExecutable,
            "Process \(process.pid) has mounts of its own, and its program is not the file that the broker sees at that path.\nStart the app with: appkinetics app run \(bundleID)"
        )
    }

    func mismatch(with app: AppRegistration, after hello: Hello) -> AppKineticsError {
        let bundleID = app.bundleID
        var lines: [String] = []
        if let path = app.program?.executable {
            let expected = Self.describe(path, script: app.arguments?.script)
            let isOtherCommand = app.arguments != nil && app.arguments?.script == nil && program.interpreter != nil
            let detail = isOtherCommand ? " with its registered arguments and folder" : ""
            lines.append("\(bundleID) runs \(expected)\(detail), but this process runs \(actual).")
            if hello.ticket != nil {
                lines.append("The app has been registered anew since this process was started.")
            } else if hello.isInherited == true {
                lines.append(
                    "It did not inherit the descriptor in \(LaunchEnvironment.ticket). A wrapper must leave that open, and an app's own children do not get it."
                )
            }
            lines.append("Start the app with: appkinetics app run \(bundleID)")
        } else {
            lines.append("\(bundleID) is a script app, but this process runs \(actual).")
        }
        if canBeRegistered { lines.append("To make this its program, run: \(registration(as: bundleID))") }
        return AppKineticsError(.wrongExecutable, lines.joined(separator: "\n"))
    }

    /// `similar` is an app that has the same script, but another interpreter.
    func unregistered(similar: String?) -> AppKineticsError {
        var lines = ["No app is registered for \(actual)."]
        if let similar {
            lines.append("\(similar) runs that script with another interpreter.")
            lines.append("Start it with: appkinetics app run \(similar)")
        } else {
            if canBeRegistered { lines.append("Register it with: \(registration(as: "ID"))") }
            lines.append("If it belongs to a registered app, start that with: appkinetics app run BUNDLE")
        }
        return AppKineticsError(.applicationNotFound, lines.joined(separator: "\n"))
    }

    func ambiguous(among bundleIDs: [String]) -> AppKineticsError {
        AppKineticsError(
            .applicationNotFound,
            "\(actual) is registered as \(bundleIDs.joined(separator: " and ")). Set APPKINETICS_APP to one of them, or start it with: appkinetics app run BUNDLE"
        )
    }

    /// A bare interpreter would let every script pass for the app.
    private var canBeRegistered: Bool { script != nil || program.interpreter == nil }

    private var actual: String {
        Self.describe(program.executable, script: script) + (canBeRegistered ? "" : " with no script file")
    }

    private static func describe(_ executable: String, script: String?) -> String {
        executable.quoted + (script.map { " with \($0.quoted)" } ?? "")
    }

    private func registration(as bundleID: String) -> String {
        let start = "appkinetics app register --bundle-id \(bundleID) --exec"
        guard let script else { return "\(start) \(program.executable.shellWord)" }
        // A virtual environment is chosen by the link that its interpreter is started through.
        var interpreter = program.command?.words.first ?? program.executable
        if interpreter.contains("/"), let folder = program.command?.folders.first {
            interpreter = Path.absolute(interpreter, from: folder)
        }
        return "\(start) \(interpreter.shellWord) -- \(script.shellWord)"
    }
}
