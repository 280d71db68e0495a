import KineticsCatalog

extension Verb {
    static let open: Verb = Verb(
        name: "open", summary: "Deliver a URL to the app that owns its scheme.", operands: [Operand("URL")],
        options: [.actAs],
        details: "The app is launched if need be. XDG_ACTIVATION_TOKEN goes along if it is set.",
        example: "appkinetics open --as com.example.shell notes://plans/today"
    ) { invocation in
        let url = invocation.arguments[0].trimmed
        let scheme = try URLScheme.of(url: url)
        try await invocation.actingByAnyRoute { try await $0.open(url) }
        return Output(json: ["scheme": .string(scheme)], text: nil)
    }
}
