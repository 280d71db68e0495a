extension Verb {
    static let completions: Verb = Verb(
        name: "completions", summary: "Print the completions for bash, zsh or fish.", operands: [Operand("SHELL")],
        example: "source <(appkinetics completions bash)"
    ) { invocation in
        guard let generate = Completions.generators[invocation.arguments[0]] else {
            throw UsageError("SHELL must be bash, zsh or fish.")
        }
        let script = generate(all)
        return Output(json: .string(script), text: script)
    }

    static let manual: Verb = Verb(
        name: "manual", summary: "Print this program's manual page, in roff.", example: "appkinetics manual | man -l -"
    ) { _ in
        let page = ManualPage.roff(for: all)
        return Output(json: .string(page), text: page)
    }
}
