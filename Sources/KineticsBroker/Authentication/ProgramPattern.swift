import KineticsProtocol
import KineticsSystem

/// One way to tell that a process without a ticket runs an app's program.
enum ProgramPattern {
    /// The executable is all of the app, whatever its arguments.
    case executable(String)
    case script(String, runner: Script.Runner)
    /// An interpreter with no script, as in `python3 -m notes`. What that runs depends on the folder.
    case command(Script.Runner, ProgramArguments)

    /// `files` has what is known of the app's `programPaths`.
    static func all(for app: AppRegistration, files: [String: ProgramFile]) -> [ProgramPattern] {
        guard let registered = app.program?.executable else { return [] }
        let path = files[registered]?.path ?? registered
        var patterns: [ProgramPattern] = []
        var runners: Set<Script.Runner> = [.path(registered), .path(path)]
        if let runner = files[registered]?.runner {
            // A launcher that is given the app's script would run any other just as well.
            if app.arguments?.script == nil { patterns.append(.script(path, runner: runner)) }
            // It may be a version manager's shim, which runs a program of the same name from elsewhere.
            runners = [.family(Interpreter.family(of: registered))]
        }
        if let script = app.arguments?.script {
            return patterns + runners.map { .script(files[script]?.path ?? script, runner: $0) }
        }
        if let arguments = app.arguments, Interpreter(at: registered) ?? Interpreter(at: path) != nil {
            return patterns + runners.map { .command($0, arguments) }
        }
        return patterns + Set([registered, path]).map { .executable($0) }
    }

    /// Whether any arguments will do.
    var isGeneral: Bool {
        if case .executable = self { true } else { false }
    }

    /// A path that every matching process has among its `indexKeys`.
    var indexKey: String {
        switch self {
        case .executable(let path), .script(let path, _): path
        case .command(_, let arguments): arguments.folder
        }
    }

    static func indexKeys(of program: RunningProgram) -> [String] {
        [program.executable, program.script, program.command?.folders.first].compactMap { $0 }
    }

    func matches(_ program: RunningProgram) -> Bool {
        switch self {
        case .executable(let path):
            program.executable == path
        case .script(let path, let runner):
            program.script == path && program.isRun(by: runner)
        case .command(let runner, let arguments):
            program.isRun(by: runner) && program.arguments.starts(with: arguments.words)
                && program.command?.folders.first == arguments.folder
        }
    }
}

extension AppRegistration {
    /// The files that decide which processes run its executable.
    var programPaths: [String] { [program?.executable, arguments?.script].compactMap { $0 } }
}
