import KineticsModel
import KineticsProtocol
import KineticsSystem

extension ProgramArguments {
    /// Finds the script among the words, as the program will when it is started in `folder`.
    ///
    /// Any program may be an interpreter, so a first operand that names a file counts as its script.
    init(_ words: [String], of program: String, in folder: String) throws {
        self.init(words: words, folder: folder)
        let interpreter = Interpreter(locatedAt: program) ?? .unknown
        guard let index = interpreter.indexOfScript(in: words) else { return }
        let path = Path.absolute(words[index], from: folder)
        guard interpreter.hasKnownOptions else {
            if (try? Files.status(path))?.isRegularFile == true { script = path }
            return
        }
        // Python and Node also run a folder.
        guard Files.exists(path) else {
            throw AppKineticsError(
                .fileNotFound, "There is no script \(words[index].quoted). Check its name, or give its full path.")
        }
        script = path
    }
}

extension Interpreter {
    /// By the program's own name, or that of the file which it is a link to.
    init?(locatedAt path: String) {
        guard let known = Interpreter(at: path) ?? (try? Path.resolved(path)).flatMap(Interpreter.init(at:)) else {
            return nil
        }
        self = known
    }
}

extension Invocation {
    /// An older broker would drop the arguments and register a bare interpreter, which any script passes for.
    func checkBrokerKeepsArguments(of bundleID: String) async throws {
        do {
            // Arguments and tickets came with the same release.
            try await ask(IssueTicket(bundleID: bundleID))
        } catch let error as AppKineticsError where error.code == .unsupportedVersion {
            throw AppKineticsError(
                .unsupportedVersion,
                "Nothing was registered, as the running broker is too old to keep a program's arguments. Restart the broker, and register again."
            )
        } catch let error as AppKineticsError where error.code == .applicationNotFound {
            // The broker has understood the question.
        }
    }
}
