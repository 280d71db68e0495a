import AppKinetics
import KineticsCatalog
import KineticsGenerator

extension Verb {
    static let serviceGenerate: Verb = Verb(
        name: "service generate", summary: "Print a typed client and provider for a service definition.",
        operands: [Operand("FILE")],
        options: [Option("--language", value: "LANGUAGE", help: "The language of the code: \(languages).").required],
        details: "It needs no broker. In a Swift package, the plugin AppKineticsServices does this on each build.",
        example: "appkinetics service generate search.json --language swift"
    ) { invocation in
        let name = invocation.arguments.required("--language")
        guard let language = Language(rawValue: name.lowercased()) else {
            throw UsageError("There is no generator for the language \(name.quoted). Use: \(languages).")
        }
        let path = invocation.arguments[0]
        let definition = try await invocation.definition(in: path)
        let code = try Document.reading(path.quoted) { try language.generate(from: definition) }
        return Output(
            json: [
                "id": .string(definition.key.id), "version": .string(definition.key.version.description),
                "language": .string(language.rawValue), "namespace": .string(code.namespace),
                "code": .string(code.text),
            ],
            text: String(code.text.dropLast()))
    }

    private static let languages: String = Language.allCases.map(\.rawValue).cell
}
