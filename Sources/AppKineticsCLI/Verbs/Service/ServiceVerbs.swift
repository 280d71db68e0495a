import AppKinetics
import KineticsCatalog
import KineticsProtocol

extension Verb {
    static let serviceList: Verb = Verb(
        name: "service list", summary: "List the service definitions.", example: "appkinetics service list"
    ) { invocation in
        let library = try await invocation.definitions()
        let rows = library.all.map {
            [
                $0.key.id, $0.key.version.description, library.isAdded($0.key) ? "added" : "built in",
                $0.methods.keys.sorted().cell,
            ]
        }
        return Output(
            json: .array(library.all.map { $0.summary(adding: ["builtIn": .bool(!library.isAdded($0.key))]) }),
            text: Table.render([["SERVICE", "VERSION", "ORIGIN", "METHODS"]] + rows))
    }

    static let serviceShow: Verb = Verb(
        name: "service show", summary: "Print a service's definition.", operands: [Operand("SERVICE[@VERSION]")],
        example: "appkinetics service show com.good.gdservice.edit-file"
    ) { invocation in
        .alwaysJSON(try await invocation.definition(of: invocation.arguments[0]).document, indented: true)
    }

    static let serviceAdd: Verb = Verb(
        name: "service add", summary: "Add a service definition, or replace one.", operands: [Operand("FILE")],
        details: "From then on, both sides check each request against it.",
        example: "appkinetics service add search.json"
    ) { invocation in
        let definition = try await invocation.definition(in: invocation.arguments[0])
        try await invocation.ask(AddDefinition(document: definition.document))
        return Output(json: definition.summary(), text: "Added \(definition.key).")
    }

    static let serviceRemove: Verb = Verb(
        name: "service remove", summary: "Remove a definition that was added.",
        operands: [Operand("SERVICE[@VERSION]")], isDestructive: true,
        example: "appkinetics service remove com.example.search"
    ) { invocation in
        let definition = try await invocation.definition(of: invocation.arguments[0])
        try await invocation.ask(RemoveDefinition(service: definition.key))
        return Output(json: definition.summary(), text: "Removed \(definition.key).")
    }

    static let serviceCheck: Verb = Verb(
        name: "service check", summary: "Check a service definition, without a broker.", operands: [Operand("FILE")],
        example: "appkinetics service check search.json"
    ) { invocation in
        let definition = try await invocation.definition(in: invocation.arguments[0])
        let keys = definition.document.dictionary?.keys.sorted() ?? []
        // Published definitions have further keys here, so only a near miss is suspect.
        let known = ["topics", "methods", "code-name"]
        for key in keys where !known.contains(key.trimmed) {
            guard let meant = key.nearest(among: known) else { continue }
            Console.say("Warning: the key \(key.quoted) means nothing. Did you mean \(meant.quoted)?")
        }
        let topics = definition.topics.isEmpty ? "" : "\nIts topics: \(definition.topics.keys.sorted().cell)"
        return Output(
            json: definition.summary(),
            text: "\(definition.key) is sound. Its methods: \(definition.methods.keys.sorted().cell.printable)\(topics)"
        )
    }

    static let serviceDefault: Verb = Verb(
        name: "service default", summary: "Choose which of a service's providers is called.",
        operands: [Operand("SERVICE"), .optional("BUNDLE")],
        options: [Option("--clear", help: "Forget the choice.").destructive],
        example: "appkinetics service default com.good.gdservice.edit-file com.example.editor"
    ) { invocation in
        let wanted = try ServiceRequirement(invocation.arguments[0])
        let bundleID = invocation.arguments.optional(1)
        guard wanted.version == nil else {
            throw UsageError("The default is for all versions, so give the service without one.")
        }
        let service = wanted.id
        guard (bundleID == nil) == invocation.arguments.has("--clear") else {
            throw UsageError("Give either BUNDLE or --clear.")
        }
        try await invocation.ask(SetDefaultProvider(service: service, bundleID: bundleID))
        return Output(
            json: ["service": .string(service), "bundleID": .optional(bundleID)],
            text: "The default provider of \(service) is \(bundleID ?? "cleared").")
    }
}

extension Invocation {
    /// Without a broker there are still the built-in ones.
    func definitions() async throws -> DefinitionLibrary {
        do {
            return DefinitionLibrary(added: try await ask(FetchDefinitions()))
        } catch let error as AppKineticsError where error.code == .brokerUnavailable {
            return DefinitionLibrary()
        }
    }

    fileprivate func definition(of service: String) async throws -> ServiceDefinition {
        let wanted = try ServiceRequirement(service)
        let all = try await definitions().all
        if let newest = all.last(where: { wanted.isMet(by: $0.key) }) { return newest }
        let nearest = wanted.id.nearest(among: all.map(\.key.id))
        let hint = all.last { $0.key.id == nearest }.map { " Did you mean \($0.key)?" } ?? ""
        throw AppKineticsError(
            .serviceNotFound, "There is no definition of \(service).\(hint)\nSee them with: appkinetics service list")
    }

    func definition(in path: String) async throws -> ServiceDefinition {
        let bytes = try await readDocument(path)
        return try Document.reading(path.quoted) { try ServiceDefinition(Document.json(bytes, source: path.quoted)) }
    }
}

extension ServiceDefinition {
    fileprivate func summary(adding more: [String: Value] = [:]) -> Value {
        .dictionary(
            more.merging([
                "id": .string(key.id), "version": .string(key.version.description), "title": .string(title),
                "methods": .strings(methods.keys.sorted()),
            ]) { $1 })
    }
}
