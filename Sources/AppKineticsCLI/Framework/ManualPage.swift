import KineticsProtocol

/// appkinetics(1), made from the same table as the help.
enum ManualPage {
    private static let variables: [(name: String, meaning: String)] = [
        ("APPKINETICS_HOME", "A folder that holds a private broker's sockets and data, in place of the user's own."),
        (
            "APPKINETICS_ASKPASS",
            "A program that prints the password. It gets the prompt as its argument, and exits non-zero to cancel."
        ),
        ("XDG_ACTIVATION_TOKEN", "Goes along with a request that asks for the foreground."),
    ]

    static func roff(for verbs: [Verb]) -> String {
        var lines = [
            ".TH APPKINETICS 1 \"\" \"AppKinetics \(Product.version)\" \"User Commands\"", ".nh", ".ad l",
            ".SH NAME", "appkinetics \\- register, activate and call apps through the AppKinetics broker",
            ".SH SYNOPSIS", ".B appkinetics", escape("VERB [ARGUMENTS] [--json]"),
            ".SH DESCRIPTION",
            escape(
                "Output is a table for people, or with --json one JSON value. Passwords and keys are never arguments. Each verb has its own --help."
            ),
            ".SH VERBS",
        ]
        for verb in verbs {
            lines += [
                ".SS \(escape(verb.name))", ".B \(escape(verb.synopsis))", ".PP",
                escape([verb.summary, verb.details].compactMap { $0 }.joined(separator: " ")),
            ]
            for option in verb.options { lines += [".TP", ".B \(escape(option.label))", escape(option.help)] }
            lines += [".PP", "Example:", escape(verb.example)]
        }
        lines += [".SH ENVIRONMENT"] + variables.flatMap { [".TP", ".B \($0.name)", escape($0.meaning)] }
        lines += [".SH EXIT STATUS", "0 on success, 1 on failure, 2 on wrong usage."]
        lines += [".SH SEE ALSO", ".BR appkineticsd (1)"]
        return lines.joined(separator: "\n")
    }

    private static func escape(_ text: String) -> String {
        let replacements: [Character: String] = ["\\": "\\e", "-": "\\-", "'": "\\(aq", "\"": "\\(dq", "\n": " "]
        return "\\&" + text.map { replacements[$0] ?? String($0) }.joined()
    }
}
