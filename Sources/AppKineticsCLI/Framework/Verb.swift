/// One thing that the command line does. Parsing and help both come from this description.
struct Verb: Sendable {
    /// One word or two, such as "app register".
    let name: String
    let summary: String
    var operands: [Operand] = []
    var options: [Option] = []
    /// A program and its arguments after `--`.
    var command: Operand?
    var details: String?
    /// Whether it destroys, replaces or shuts something. People run what they are offered, so such a verb is never
    /// offered as a guess.
    var isDestructive: Bool = false
    let example: String
    let run: @Sendable (Invocation) async throws -> Output

    var words: [String] { name.fields(separatedBy: " ") }

    var synopsis: String {
        let parts =
            options.filter(\.isRequired).map(\.synopsis) + operands.map(\.synopsis)
            + options.filter { !$0.isRequired }.map(\.synopsis)
        let tail = command.map { $0.isRequired ? ["-- \($0.name)..."] : ["[-- \($0.name)...]"] } ?? []
        return (["appkinetics", name] + parts + tail).joined(separator: " ")
    }
}

struct Operand: Sendable {
    let name: String
    var isRequired: Bool = true
    /// Only the last of a verb's operands may.
    var repeats: Bool = false

    init(_ name: String) { self.name = name }

    static func optional(_ name: String) -> Operand {
        var operand = Operand(name)
        operand.isRequired = false
        return operand
    }

    static func anyNumber(_ name: String) -> Operand {
        var operand = optional(name)
        operand.repeats = true
        return operand
    }

    var synopsis: String { (isRequired ? name : "[\(name)]") + (repeats ? "..." : "") }
}

struct Option: Sendable {
    static let json: Option = Option("--json", help: "Print one JSON value.")
    static let help: Option = Option("--help", help: "Show this help.")
    static let yes: Option = Option("--yes", help: "Do not ask first.").destructive
    static let background: Option = Option(
        "--background", help: "Never wait for the password: use Background Authorize if locked, or fail.")
    static let worker: Option = Option(
        "--worker", help: "The command after -- is a worker: it stays, and speaks JSON-RPC lines.")
    static let actAs: Option = Option("--as", value: "BUNDLE", help: "The app to act for.").required

    let name: String
    /// What its value is called, or nil for a flag.
    let value: String?
    let help: String
    private(set) var isRequired: Bool = false
    private(set) var repeats: Bool = false
    /// As for a verb.
    private(set) var isDestructive: Bool = false

    init(_ name: String, value: String? = nil, help: String) {
        self.name = name
        self.value = value
        self.help = help
    }

    /// Those that are a flag in no verb, so that their value can be told from a word before the verb is known.
    static func alwaysValued(in verbs: [Verb]) -> [Option] {
        let all = verbs.flatMap(\.options)
        let flags = Set(all.filter { $0.value == nil }.map(\.name))
        return all.filter { !flags.contains($0.name) }
    }

    var required: Option {
        var option = self
        option.isRequired = true
        return option
    }

    var repeating: Option {
        var option = self
        option.repeats = true
        return option
    }

    var destructive: Option {
        var option = self
        option.isDestructive = true
        return option
    }

    var label: String { value.map { "\(name) \($0)" } ?? name }
    var synopsis: String { isRequired ? label : "[\(label)]" + (repeats ? "..." : "") }
}

/// The command was typed wrongly.
struct UsageError: Error {
    let message: String

    init(_ message: String) { self.message = message }
}
