/// What is known of a program that runs scripts: enough of its options to tell which argument is the script.
package struct Interpreter: Sendable {
    /// The letters and long options after which the code comes from somewhere else than a script.
    private var code: Set<String> = ["c", "e", "m", "--eval"]
    /// Those that take a value, which may be the next argument.
    private var valued: Set<String> = []
    /// The letters whose value, if any, is the rest of the same argument.
    private var joined: Set<String> = []
    /// Whether its options are known. Then letters may share a dash, and the first operand must be a script.
    package private(set) var hasKnownOptions: Bool = false

    /// For any other program, which may be an interpreter too.
    package static let unknown: Interpreter = Interpreter()

    private static let python: Interpreter = Interpreter(code: "c m", valued: "W X --check-hash-based-pycs")
    private static let shell: Interpreter = Interpreter(code: "c s", valued: "o O --rcfile --init-file")
    private static let node: Interpreter = Interpreter(
        code: "e p --eval --print --run",
        valued: "r C --require --import --loader --experimental-loader --conditions --env-file --title")
    private static let lua: Interpreter = Interpreter(code: "e", valued: "l j")
    private static let families: [String: Interpreter] = [
        "python": python, "pypy": python, "sh": shell, "bash": shell, "dash": shell, "ksh": shell, "zsh": shell,
        "node": node, "nodejs": node, "lua": lua, "luajit": lua,
        "perl": Interpreter(code: "e E", valued: "I", joined: "C d D F i m M V x"),
        "ruby": Interpreter(code: "e", valued: "C E I r --encoding", joined: "F i K W x"),
        "php": Interpreter(code: "r R B E S --run", valued: "c d z --define --php-ini"),
        "java": unknown, "dotnet": unknown, "mono": unknown, "deno": unknown, "bun": unknown, "gjs": unknown,
        "tclsh": unknown, "wish": unknown, "guile": unknown, "julia": unknown,
    ]

    private init() {}

    private init(code: String, valued: String, joined: String = "") {
        self.code = Set(code.fields(separatedBy: " "))
        self.valued = Set(valued.fields(separatedBy: " "))
        self.joined = Set(joined.fields(separatedBy: " "))
        hasKnownOptions = true
    }

    /// Nil unless the program has the name of a common interpreter.
    package init?(at path: String) {
        guard let known = Self.families[Self.family(of: path)] else { return nil }
        self = known
    }

    /// By the program's own name, or that of the file which it is a link to. It reads the disk.
    package init?(locatedAt path: String) {
        guard let known = Interpreter(at: path) ?? (try? Path.resolved(path)).flatMap(Interpreter.init(at:)) else {
            return nil
        }
        self = known
    }

    /// The program's name without its version, such as "python" for "/usr/bin/python3.13t".
    package static func family(of path: String) -> String {
        let name = Path.name(of: path)
        let stem = String(name.prefix { !$0.isNumber })
        // In any other name, a digit may be what tells two programs apart.
        return families[stem] == nil ? name : stem
    }

    /// Which of the arguments is the script. Nil where there is none, as with `-c CODE`, `-m MODULE` or standard input.
    package func indexOfScript(in arguments: [String]) -> Int? {
        var index = 0
        while index < arguments.count {
            let argument = arguments[index]
            if argument == "-" { return nil }
            if argument == "--" { return index + 1 < arguments.count && arguments[index + 1] != "-" ? index + 1 : nil }
            guard argument.hasPrefix("-") else { return index }
            guard let length = length(ofOption: argument) else { return nil }
            index += length
        }
        return nil
    }

    /// How many arguments the option takes up, or nil where it stands in place of a script.
    private func length(ofOption option: String) -> Int? {
        if option.hasPrefix("--") {
            if code.contains(String(option.prefix { $0 != "=" })) { return nil }
            return valued.contains(option) ? 2 : 1
        }
        var letters = option.dropFirst()
        guard hasKnownOptions else { return code.contains(String(letters)) ? nil : 1 }
        while let letter = letters.popFirst().map(String.init) {
            if code.contains(letter) { return nil }
            if valued.contains(letter) { return letters.isEmpty ? 2 : 1 }
            if joined.contains(letter) { return 1 }
        }
        return 1
    }
}
