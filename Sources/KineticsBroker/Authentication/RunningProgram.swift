import KineticsSystem

/// What a connected process runs.
struct RunningProgram: Sendable {
    let executable: String
    var command: ProcessCommand?
    /// The file that its first operand names, with links followed. For an interpreter, that is the script.
    var script: String?

    var arguments: [String] { Array(command?.words.dropFirst() ?? []) }

    /// The name that it was started by counts too, since `sh` may be a link to `dash`.
    private var names: [String] { [executable] + (command?.words.prefix(1) ?? []) }

    var interpreter: Interpreter? { names.lazy.compactMap(Interpreter.init(at:)).first }

    /// Where its script may be, the likeliest place first.
    var possibleScripts: [String] {
        let arguments = arguments
        guard let index = (interpreter ?? .unknown).indexOfScript(in: arguments) else { return [] }
        let script = arguments[index]
        if Path.isAbsolute(script) { return [script] }
        return (command?.folders ?? []).map { Path.absolute(script, from: $0) }
    }

    func isRun(by runner: Script.Runner) -> Bool {
        switch runner {
        case .path(let path): path == executable
        case .family(let family): names.contains { Interpreter.family(of: $0) == family }
        }
    }
}
