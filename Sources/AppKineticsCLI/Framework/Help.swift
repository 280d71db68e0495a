enum Help {
    private static let width: Int = 100

    static func text(for verbs: [Verb]) -> String {
        guard verbs.count == 1, let verb = verbs.first else {
            return """
                Usage: appkinetics VERB [ARGUMENTS] [--json]

                \(Table.render(verbs.map { ["  " + $0.name, $0.summary] }))

                Example:
                  \(verbs.first?.example ?? "")

                Each verb has its own --help.
                """
        }
        let options = Table.render((verb.options + [.json, .help]).map { ["  " + $0.label, $0.help] })
        let description = wrap([verb.summary, verb.details].compactMap { $0 }.joined(separator: " "))
        return "Usage: \(verb.synopsis)\n\n\(description)\n\nOptions:\n\(options)\n\nExample:\n  \(verb.example)"
    }

    private static func wrap(_ text: String) -> String {
        var lines: [String] = []
        var line = ""
        for word in text.split(whereSeparator: \.isWhitespace) {
            if line.count + word.count >= width {
                lines.append(line)
                line = ""
            }
            line += line.isEmpty ? word : " " + word
        }
        return (lines + [line]).joined(separator: "\n")
    }
}
