import KineticsModel

/// Finds the verb in a command line, and checks the rest against it. Options may stand anywhere before `--`.
struct Parser {
    enum Result {
        case run(Verb, Arguments)
        /// Help on one verb, on all of a noun's, or on all.
        case help([Verb])
        case version
    }

    private let words: [String]
    private let options: [(name: String, value: String?)]
    private let tail: [String]?
    private let verbs: [Verb]
    private let verb: Verb?

    /// The verbs in `unlisted` can be run, but are never suggested.
    init(_ arguments: [String], verbs: [Verb], unlisted: [Verb]) {
        self.verbs = verbs
        let end = arguments.firstIndex(of: "--")
        tail = end.map { Array(arguments[($0 + 1)...]) }
        let head = arguments[..<(end ?? arguments.count)]
        // An option that takes a value in only some verbs counts as a flag until the verb is known.
        let alwaysValued = Option.alwaysValued(in: verbs).map(\.name)
        let typed = Self.withoutHelp(Self.split(head, valued: alwaysValued).words)
        verb = (verbs + unlisted).first { typed.starts(with: $0.words) }
        let ownValued = verb?.options.filter { $0.value != nil }.map(\.name) ?? []
        (words, options) = Self.split(head, valued: alwaysValued + ownValued)
    }

    private static func split(_ arguments: ArraySlice<String>, valued: [String]) -> (
        words: [String], options: [(name: String, value: String?)]
    ) {
        var words: [String] = []
        var options: [(name: String, value: String?)] = []
        var rest = arguments
        while let argument = rest.popFirst() {
            guard argument.hasPrefix("-"), argument.dropFirst().first?.isNumber == false else {
                words.append(argument)
                continue
            }
            let parts = argument.fields(separatedBy: "=", keepingEmpty: true)
            let name = argument == "-h" ? Option.help.name : parts[0]
            let attached = parts.count > 1 ? parts.dropFirst().joined(separator: "=") : nil
            let takesNext = attached == nil && valued.contains(name) && rest.first?.hasPrefix("--") == false
            options.append((name, takesNext ? rest.popFirst() : attached))
        }
        return (words, options)
    }

    private static func withoutHelp(_ words: [String]) -> [String] {
        words.first == "help" ? Array(words.dropFirst()) : words
    }

    var wantsJSON: Bool { has(Option.json.name) }

    func parse() throws -> Result {
        let asksForHelp = has(Option.help.name) || words.first == "help"
        let typed = Self.withoutHelp(words)
        if let verb { return asksForHelp ? .help([verb]) : .run(verb, try arguments(for: verb)) }
        guard let first = typed.first else {
            if has("--version") { return .version }
            guard asksForHelp else { throw UsageError("No verb was given.\nSee the verbs with: appkinetics --help") }
            return .help(verbs)
        }
        let family = verbs.filter { $0.words[0] == first }
        guard !family.isEmpty else {
            let whole = typed.prefix(2).joined(separator: " ").nearest(among: verbs.map(\.name))
            let suggestion =
                whole ?? first.nearest(among: verbs.map { $0.words[0] }) ?? verbs.first { $0.words.last == first }?.name
            throw UsageError(
                "\(first.quoted) is not a verb.\(hint(verb: suggestion))\nSee the verbs with: appkinetics --help")
        }
        if asksForHelp, typed.count == 1 { return .help(family) }
        let choices = family.map { $0.words[1] }
        let problem =
            typed.count == 1
            ? "\(first.quoted) needs one more word." : "\("\(first) \(typed[1])".quoted) is not a verb."
        let suggestion = typed.dropFirst().first?.nearest(among: choices).map { "\(first) \($0)" }
        throw UsageError(
            "\(problem)\(hint(verb: suggestion))\nAfter \(first) comes one of: \(choices.joined(separator: ", "))")
    }

    private func has(_ name: String) -> Bool { options.contains { $0.name == name } }

    private func arguments(for verb: Verb) throws -> Arguments {
        func wrong(_ problem: String) -> UsageError { UsageError("\(problem)\nUsage: \(verb.synopsis)") }
        let known = verb.options + [.json, .help]
        var values: [String: [String]] = [:]
        for (name, value) in options {
            guard let option = known.first(where: { $0.name == name }) else {
                let nearest = name.nearest(among: known.map(\.name))
                let suggestion = known.first { $0.name == nearest && !$0.isDestructive }?.name
                throw wrong("\(name.quoted) is not an option of \(verb.name).\(Self.hint(suggestion))")
            }
            guard (option.value == nil) == (value == nil) else {
                throw wrong(option.value == nil ? "\(name) takes no value." : "\(name) needs a value.")
            }
            guard option.repeats || option.value == nil || values[name] == nil else {
                throw wrong("\(name) may be given only once.")
            }
            values[name, default: []].append(value ?? "")
        }
        if let missing = known.first(where: { $0.isRequired && values[$0.name] == nil }) {
            throw wrong("\(missing.label) is missing.")
        }
        let operands = words.dropFirst(verb.words.count) + (verb.command == nil ? tail ?? [] : [])
        guard operands.count <= verb.operands.count || verb.operands.last?.repeats == true else {
            // The extra word is not shown, as it could be a secret given by mistake.
            throw wrong("There are too many arguments." + (verb.command.map { " Put -- before \($0.name)." } ?? ""))
        }
        if let missing = verb.operands.dropFirst(operands.count).first(where: \.isRequired) {
            throw wrong("\(missing.name) is missing.")
        }
        if let command = verb.command, tail?.isEmpty ?? command.isRequired {
            throw wrong("\(command.name) is missing after --.")
        }
        return Arguments(
            operands: Array(operands), values: values, optionsInOrder: options.map { ($0.name, $0.value ?? "") },
            command: verb.command == nil ? nil : tail)
    }

    private func hint(verb suggestion: String?) -> String {
        verbs.contains { $0.name == suggestion && $0.isDestructive } ? "" : Self.hint(suggestion)
    }

    private static func hint(_ suggestion: String?) -> String {
        guard let suggestion else { return "" }
        return " Did you mean \"\(suggestion)\"?"
    }
}
