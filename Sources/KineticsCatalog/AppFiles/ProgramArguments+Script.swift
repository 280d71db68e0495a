import KineticsModel
import KineticsProtocol
import KineticsSystem

extension ProgramArguments {
    /// Finds the script among the words, as the program will when it is started in `folder`.
    ///
    /// Any program may be an interpreter, so a first operand that names a file counts as its script.
    package init(_ words: [String], of program: String, in folder: String) throws {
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
