import KineticsCatalog
import KineticsModel

extension Interface {
    init(_ definition: ServiceDefinition) throws {
        let fields = try Fields(definition.document)
        var types = TypeCollector()
        key = definition.key
        name = Name(try fields.string("code-name") ?? definition.key.id)
        documentation = Documentation(of: fields.entries)
        methods = try definition.methods.sorted { $0.key < $1.key }.map {
            try Method($0.value, wireName: $0.key, types: &types)
        }
        topics = definition.topics.sorted { $0.key < $1.key }.map {
            Topic($0.value, wireName: $0.key, service: definition.key.id, types: &types)
        }
        declarations = types.declarations
    }
}

extension Interface.Method {
    /// An error is named after the start of its description.
    private static let wordsInErrorName: Int = 8

    fileprivate init(_ method: ServiceDefinition.Method, wireName: String, types: inout TypeCollector) throws {
        self.wireName = wireName
        name = Name(wireName)
        documentation = try Self.documentation(of: method)
        takesAttachments = method.attachments.maximum != 0
        needsAttachments = method.attachments.minimum > 0
        errors = try Self.errors(of: method)

        if method.parameters?.kinds == [.null] {
            parameters = nil
        } else {
            parameters = types.type(of: method.parameters, named: name.appending(Name("Parameters")))
        }

        let isSilent: Bool
        if let items = method.items {
            style = .stream(items: types.type(of: items, named: name.appending(Name("Item"))))
            isSilent = method.result == nil
        } else if method.replying == .never {
            style = .send
            isSilent = true
        } else {
            style = .call
            isSilent = method.replying == .onFailure && method.result == nil
        }
        result = isSilent ? nil : types.type(of: method.result, named: name.appending(Name("Result")))
    }

    private static func documentation(of method: ServiceDefinition.Method) throws -> Documentation {
        var documentation = Documentation(of: method.entries)
        documentation.add(method.parameters?.entries["description"]?.string, label: "Parameters: ")
        if method.attachments.minimum > 0 || method.attachments.maximum ?? 0 > 0 {
            documentation.add("The number of attachments must be \(method.attachments).")
        }
        let attachments = try object("attachments", of: method)
        documentation.add(attachments["description"]?.string, label: "Attachments: ")
        documentation.add(method.items?.entries["description"]?.string, label: "Items: ")
        documentation.add(method.result?.entries["description"]?.string, label: "Result: ")
        return documentation
    }

    /// One number can be spelled in several ways, such as "1" and "01", and then the first in order counts.
    private static func errors(of method: ServiceDefinition.Method) throws -> [Interface.Failure] {
        var errors: [Int: Interface.Failure] = [:]
        for (key, value) in try object("errors", of: method).sorted(by: { $0.key < $1.key }) {
            guard let code = Int(key), let message = value.string, errors[code] == nil else { continue }
            let name = Name(message.trimmed.isEmpty ? "code \(code)" : message).prefix(wordsInErrorName)
            errors[code] = Interface.Failure(code: code, name: name, message: message)
        }
        return errors.values.sorted { $0.code < $1.code }
    }

    private static func object(_ key: String, of method: ServiceDefinition.Method) throws -> [String: Value] {
        try Fields(Fields(.dictionary(method.entries))[key] ?? [:]).entries
    }
}

extension Interface.Topic {
    fileprivate init(_ topic: ServiceDefinition.Topic, wireName: String, service: String, types: inout TypeCollector) {
        self.wireName = wireName
        let prefix = service + "."
        name = Name(wireName.hasPrefix(prefix) ? String(wireName.dropFirst(prefix.count)) : wireName)
        var documentation = Documentation(of: topic.entries)
        documentation.add(topic.parameters?.entries["description"]?.string, label: "Parameters: ")
        self.documentation = documentation
        parameters = types.type(of: topic.parameters, named: name.appending(Name("Event")))
    }
}
