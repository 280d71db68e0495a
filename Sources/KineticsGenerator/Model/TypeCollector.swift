import KineticsCatalog
import KineticsModel

/// Turns schemas into types, and gathers those that need a declaration.
///
/// A type can hold every value that its schema admits. Where no narrower one can, it is `any`.
struct TypeCollector {
    private(set) var declarations: [Declaration] = []
    /// Definitions have no references, so a schema that is repeated with its title stands for one type.
    private var titled: [[String: Value]: DataType] = [:]

    /// `name` is for a declaration whose schema has no title.
    mutating func type(of schema: Schema?, named name: Name) -> DataType {
        guard let schema else { return .any }
        var kinds = Self.possibleKinds(of: schema)
        let isNullable = kinds.remove(.null) != nil
        if kinds.contains(.number), schema.choices == nil { kinds.remove(.integer) }
        guard let kind = kinds.first, kinds.count == 1 else { return .any }
        let type = type(of: schema, as: kind, named: name)
        return isNullable ? .nullable(type) : type
    }

    /// A list of choices is matched exactly, so there `number` stands for doubles alone.
    private static func possibleKinds(of schema: Schema) -> Set<Schema.Kind> {
        guard let choices = schema.choices else { return Set(schema.kinds) }
        let declared = Set(schema.kinds)
        let possible = choices.filter { choice in declared.isEmpty || declared.contains { $0.admits(choice) } }
        return Set(possible.compactMap { choice in Schema.Kind.allCases.first { $0.admits(choice) } })
    }

    private mutating func type(of schema: Schema, as kind: Schema.Kind, named name: Name) -> DataType {
        switch kind {
        case .null: return .any
        case .boolean: return .boolean
        case .integer: return .integer
        case .number: return .number
        case .bytes: return .bytes
        case .array: return .array(type(of: schema.items, named: name.appending(Name("Element"))))
        case .string: return schema.choices == nil ? .string : declare(schema, as: kind, named: name)
        case .object:
            let isFreeForm = schema.properties.isEmpty && schema.required.isEmpty && schema.allowsOtherProperties
            return isFreeForm ? .dictionary : declare(schema, as: kind, named: name)
        }
    }

    private mutating func declare(_ schema: Schema, as kind: Schema.Kind, named fallback: Name) -> DataType {
        let title = schema.entries["title"]?.string
        var identity = schema.entries
        identity["description"] = nil
        identity["type"] = .string(kind.rawValue)
        if title != nil, let known = titled[identity] { return known }

        let name = title.map(Name.init) ?? fallback
        let shape = kind == .object ? record(of: schema, named: name) : Self.choice(of: schema)
        declarations.append(Declaration(name: name, documentation: Documentation(of: schema.entries), shape: shape))
        let type = DataType.declared(declarations.count - 1)
        if title != nil { titled[identity] = type }
        return type
    }

    private static func choice(of schema: Schema) -> Declaration.Shape {
        .choice((schema.choices ?? []).compactMap(\.string).withoutRepeats())
    }

    /// A JSON object has no order, so required fields come first, as the definition lists them, and the rest by name.
    private mutating func record(of schema: Schema, named name: Name) -> Declaration.Shape {
        let required = Set(schema.required)
        let keys = (schema.required + schema.properties.keys.sorted()).withoutRepeats()
        let fields = keys.map { key in
            let property = schema.properties[key]
            var documentation = Documentation(of: property?.entries ?? [:])
            if property?.isDate == true { documentation.add("An ISO 8601 time, such as 2030-01-31T09:00:00Z.") }
            return Declaration.Field(
                wireName: key, documentation: documentation, type: type(of: property, named: name.appending(Name(key))),
                isRequired: required.contains(key))
        }
        return .record(fields: fields, allowsOtherFields: schema.allowsOtherProperties)
    }
}
