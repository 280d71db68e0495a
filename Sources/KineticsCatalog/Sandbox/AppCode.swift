import KineticsProtocol
import KineticsSystem

/// Where the code of an app's command lies. Making one reads the disk.
package struct AppCode: Sendable {
    package let program: PathTrail
    /// The file that the program is given to run, where it is an interpreter.
    let script: PathTrail?
    /// Where the command is registered to run.
    let folder: PathTrail?
    /// The one that the program's `#!` line names.
    private let interpreter: PathTrail?
    private let arguments: [String]

    package init(words: [String], in folder: String?, script known: String? = nil) {
        arguments = Array(words.dropFirst())
        program = PathTrail(words[0])
        if case .path(let named) = Script.runner(of: words[0]), Path.isAbsolute(named) {
            interpreter = PathTrail(named)
        } else {
            interpreter = nil
        }
        self.folder = folder.map(PathTrail.init)
        let operand = Interpreter(locatedAt: words[0])?.indexOfScript(in: arguments).map { words[$0 + 1] }
        let named = operand.map { Path.absolute($0, from: folder ?? "/") }
        script = (known ?? named.flatMap { Files.exists($0) ? $0 : nil }).map(PathTrail.init)
    }

    /// Nil for an app that has no command.
    package init?(of app: AppRegistration) {
        switch app.program {
        case .executable(let path):
            self.init(
                words: [path] + (app.arguments?.words ?? []), in: app.arguments?.folder, script: app.arguments?.script)
        case .script(let words, let folder) where !words.isEmpty: self.init(words: words, in: folder)
        case .script, nil: return nil
        }
    }

    var trails: [PathTrail] { [program, interpreter, script, folder].compactMap { $0 } }

    /// The program and what has to be there to start it.
    package var starters: [PathTrail] { [program, interpreter].compactMap { $0 } }

    /// Where it may load more code from: beside its main file, and in the installation of a program in a `bin`.
    var libraries: [String] {
        let folders = starters.flatMap { [$0.given, $0.destination] }.map(Path.parent).filter {
            Path.name(of: $0) == "bin"
        }
        return [Path.parent(of: main.destination)] + folders.map { PathTrail(Path.parent(of: $0)).destination }
    }

    /// The one file that is the app, if any is.
    var main: PathTrail { script ?? program }

    /// The folders that could stand for the app's own, the widest first. A command can name any file, so there is never
    /// more than one, and the person is shown it.
    var possibleHomes: [String] {
        let beside = Path.parent(of: main.destination)
        guard let folder = folder?.destination else { return [beside] }
        if Path.isWithin(main.destination, folder) { return [folder, beside] }
        guard SystemFolders.contain(main.destination) else { return [beside] }
        // The folder in which a system program was registered is its own only if the command names something there.
        let namesEntry = arguments.contains { word in
            let path = PathTrail(Path.absolute(word, from: folder)).destination
            return !word.isEmpty && Path.isWithin(path, folder) && (Files.exists(path) || Files.exists(path + ".py"))
        }
        return namesEntry ? [folder] : []
    }
}

/// What every sandbox sees, read-only.
package enum SystemFolders {
    package static let all: [String] = ["/usr", "/etc", "/opt", "/bin", "/sbin", "/lib", "/lib32", "/lib64"]

    package static func contain(_ path: String) -> Bool { all.contains { Path.isWithin(path, $0) } }
}
