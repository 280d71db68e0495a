import KineticsModel

/// What one version of a service takes and gives. docs/guides/services.md describes the file.
package struct ServiceDefinition: Sendable {
    package final class Method: Sendable {
        package enum Replying: String, Sendable { case always, onFailure, never }

        package let replying: Replying
        package let parameters: Schema?
        package let result: Schema?
        package let items: Schema?
        package let attachments: CountRange
        /// The method as it was written, with its annotations.
        package let entries: [String: Value]
        private let label: String

        fileprivate init(_ value: Value, at path: String, label: String) throws {
            let fields = try Fields(
                value, at: path,
                known: ["title", "description", "parameters", "attachments", "reply", "result", "items", "errors"])
            self.label = label
            entries = fields.entries
            _ = try fields.string("description")
            replying =
                try fields.optional("reply", "\"always\", \"onFailure\" or \"never\"") {
                    $0.string.flatMap { Replying(rawValue: $0.trimmed) }
                } ?? .always
            parameters = try fields["parameters"].map { try Schema($0, at: fields.path(to: "parameters")) }
            result = try fields["result"].map { try Schema($0, at: fields.path(to: "result")) }
            items = try fields["items"].map { try Schema($0, at: fields.path(to: "items")) }
            guard items == nil || replying != .never else {
                throw fields.problem("reply", #"cannot be "never" in a method with "items". Remove one of the two."#)
            }
            attachments = try CountRange(
                Fields(
                    fields["attachments"] ?? [:], at: fields.path(to: "attachments"),
                    known: ["min", "max", "description"]), "min", "max")
            let errors = try Fields(fields["errors"] ?? [:], at: fields.path(to: "errors"))
            for code in errors.entries.keys where try Int(code) == nil || errors.string(code) == nil {
                throw errors.problem(
                    code, "must be an error's number with its description, as in \"1\": \"Invalid request\".")
            }
        }

        /// Whether it answers with items. It then takes no plain call.
        package var streams: Bool { items != nil }

        package func checkRequest(params: Value, attachments count: Int, isStream: Bool = false) throws {
            if streams, !isStream { throw ServiceDefinition.onlyStreams(label) }
            if let complaint = parameters?.complaint(about: params) { throw mismatch("request", complaint) }
            guard attachments.contains(count) else {
                throw mismatch("request", "the number of attachments must be \(attachments), not \(count)")
            }
        }

        package func checkReply(params: Value) throws {
            // A handler that returns nothing has no result to check.
            if params != .null, let complaint = result?.complaint(about: params) { throw mismatch("reply", complaint) }
        }

        package func checkItem(params: Value) throws {
            guard let items else { throw mismatch("item", "its definition has no \"items\"") }
            if let complaint = items.complaint(about: params) { throw mismatch("item", complaint) }
        }

        private func mismatch(_ what: String, _ complaint: String) -> AppKineticsError {
            AppKineticsError(.invalidParams, "The \(what) does not fit \(label): \(complaint).")
        }
    }

    package final class Topic: Sendable {
        package let parameters: Schema?
        /// The topic as it was written, with its annotations.
        package let entries: [String: Value]
        private let name: String

        fileprivate init(_ value: Value, at path: String, name: String) throws {
            let fields = try Fields(value, at: path, known: ["title", "description", "parameters"])
            self.name = name
            entries = fields.entries
            _ = try fields.string("description")
            parameters = try fields["parameters"].map { try Schema($0, at: fields.path(to: "parameters")) }
        }

        package func checkEvent(params: Value) throws {
            guard let complaint = parameters?.complaint(about: params) else { return }
            throw AppKineticsError(.invalidParams, "The event does not fit the topic \(name): \(complaint).")
        }
    }

    package let key: ServiceKey
    package let title: String
    package let methods: [String: Method]
    package let topics: [String: Topic]
    /// The document as it was read.
    package let document: Value

    package init(_ document: Value) throws {
        // Published definitions carry further keys at this level, and none of them bears on a check.
        let fields = try Fields(document)
        let id = try fields.requiredString("service-id")
        let versionText = try fields.requiredString("version")
        let version = try fields.checking("version") { try Version(versionText) }
        key = try fields.checking("service-id") { try ServiceKey(id: id, version: version) }
        title = try fields.string("title")?.trimmed ?? id
        let declared = try Fields(fields["methods"] ?? [:], at: "methods")
        topics = try Self.topics(in: fields)
        guard !declared.entries.isEmpty || !topics.isEmpty else {
            throw fields.problem("methods", "must name at least one method, unless \"topics\" names a topic.")
        }
        var methods: [String: Method] = [:]
        for (name, value) in declared.entries {
            try declared.checking(name) { try Identifier.checkMethod(name) }
            methods[name] = try Method(value, at: declared.path(to: name), label: "\(name) of \(id)")
        }
        self.methods = methods
        self.document = document
    }

    /// Release 0.1.0 stored whatever a definition had under "topics", and its methods must stay in force.
    package init?(stored document: Value) {
        let withoutTopics = Value.dictionary(document.dictionary?.filter { $0.key != "topics" } ?? [:])
        guard let definition = (try? Self(document)) ?? (try? Self(withoutTopics)) else { return nil }
        self = definition
    }

    /// The error for a plain call or a send to a method that answers with items.
    package static func onlyStreams(_ method: String) -> AppKineticsError {
        AppKineticsError(
            .invalidParams,
            "The method \(method) answers with a stream. Ask for one with app.stream, or with: appkinetics call --stream"
        )
    }

    private static func topics(in fields: Fields) throws -> [String: Topic] {
        let declared = try Fields(fields["topics"] ?? [:], at: "topics")
        var topics: [String: Topic] = [:]
        for (name, value) in declared.entries {
            try declared.checking(name) { try Identifier.checkTopic(name) }
            topics[name] = try Topic(value, at: declared.path(to: name), name: name)
        }
        return topics
    }

    package func method(named name: String) throws -> Method {
        guard let method = methods[name] else {
            throw AppKineticsError(
                .methodNotFound,
                "\(key.id) has no method \(name.quoted). It has: \(methods.keys.sorted().joined(separator: ", ")).")
        }
        return method
    }
}
