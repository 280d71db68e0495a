import KineticsSystem

/// What the disk says of a registered path.
struct ProgramFile: Sendable {
    /// With its links followed. A program that has been deleted while it runs is still known by the path that it had.
    let path: String
    /// Nil unless it is a script. A path in it has its links followed.
    let runner: Script.Runner?

    /// It reads the disk.
    init(at registered: String) {
        path = (try? Path.resolved(registered)) ?? registered
        let named = Script.runner(of: registered)
        guard case .path(let interpreter) = named, Path.isAbsolute(interpreter) else {
            runner = named
            return
        }
        if Script.runner(of: interpreter) == nil {
            runner = .path((try? Path.resolved(interpreter)) ?? interpreter)
        } else {
            // A version manager's shim is a script, which runs a program of the same name from elsewhere.
            runner = .family(Interpreter.family(of: interpreter))
        }
    }
}
