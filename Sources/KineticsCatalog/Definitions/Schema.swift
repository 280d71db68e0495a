import KineticsModel

/// The subset of JSON Schema in which a method declares its parameters, with `UInt8Array` for bytes.
package final class Schema: Sendable {
    package enum Kind: String, CaseIterable {
        case null, boolean, integer, number, string, array, object
        case bytes = "UInt8Array"

        package func admits(_ value: Value) -> Bool {
            switch (self, value) {
            case (.null, .null), (.boolean, .bool), (.integer, .integer), (.number, .integer), (.number, .double),
                (.string, .string), (.array, .array), (.object, .dictionary), (.bytes, .bytes):
                true
            default: false
            }
        }
    }

    private static let annotations: [String] = ["title", "description", "default", "examples", "$comment", "$schema"]
    private static let keywords: [String] = [
        "type", "properties", "required", "additionalProperties", "items", "enum", "format",
        "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems",
    ]

    /// The schema as it was written, with its annotations.
    package let entries: [String: Value]
    /// Empty where any kind will do.
    package let kinds: [Kind]
    package let properties: [String: Schema]
    package let required: [String]
    package let allowsOtherProperties: Bool
    package let items: Schema?
    package let choices: [Value]?
    package let isDate: Bool
    private let bounds: (minimum: Double?, maximum: Double?)
    private let length: CountRange
    private let itemCount: CountRange

    init(_ value: Value, at path: String) throws {
        // The path is copied for each property, and no message quotes this much of it.
        let path = String(path.unicodeScalars.prefix(512))
        let fields = try Fields(value, at: path, known: Self.keywords + Self.annotations)
        entries = fields.entries
        kinds = try (fields["type"]?.string.map { [$0] } ?? fields.strings("type") ?? []).map { name in
            guard let kind = Kind(rawValue: name.trimmed) else {
                throw fields.problem(
                    "type", "names \(name.quoted). Use: \(Kind.allCases.map(\.rawValue).joined(separator: ", ")).")
            }
            return kind
        }
        let declared = try Fields(fields["properties"] ?? [:], at: fields.path(to: "properties"))
        properties = try Dictionary(
            uniqueKeysWithValues: declared.entries.map { ($0.key, try Schema($0.value, at: declared.path(to: $0.key))) }
        )
        required = try fields.strings("required")?.map(\.trimmed) ?? []
        allowsOtherProperties = try fields.bool("additionalProperties") ?? true
        items = try fields["items"].map { try Schema($0, at: fields.path(to: "items")) }
        choices = try fields.array("enum")
        isDate =
            try fields.optional("format", "\"date-time\", the only format that is checked") {
                $0 == "date-time" ? true : nil
            } ?? false
        bounds = (
            try fields.optional("minimum", "a number", \.number), try fields.optional("maximum", "a number", \.number)
        )
        length = try CountRange(fields, "minLength", "maxLength")
        itemCount = try CountRange(fields, "minItems", "maxItems")
    }

    /// What is wrong with a whole message's parameters, naming the field and never its content.
    func complaint(about params: Value) -> String? {
        // Sending no parameters is the usual way to leave out every optional one.
        complaint(about: params == .null && kinds == [.object] ? [:] : params, at: "")
    }

    private func complaint(about value: Value, at path: @autoclosure () -> String) -> String? {
        func child(_ key: String) -> String { path().isEmpty ? key : "\(path()).\(key)" }
        if let problem = ownProblem(with: value) {
            return "\(path().isEmpty ? "the parameters" : "the field \(path().quoted)") \(problem)"
        }
        if let entries = value.dictionary {
            if let missing = required.first(where: { entries[$0] == nil }) {
                return "the field \(child(missing).quoted) is missing"
            }
            for (key, entry) in entries {
                if let problem = properties[key]?.complaint(about: entry, at: child(key)) { return problem }
                if properties[key] == nil, !allowsOtherProperties {
                    return "the field \(child(key).quoted) is not one that the method takes"
                }
            }
        }
        guard let items, let elements = value.array else { return nil }
        for (index, element) in elements.enumerated() {
            if let problem = items.complaint(about: element, at: "\(path())[\(index)]") { return problem }
        }
        return nil
    }

    private static func written(_ bound: Double) -> String { Int64(exactly: bound)?.description ?? bound.description }

    private func ownProblem(with value: Value) -> String? {
        guard kinds.isEmpty || kinds.contains(where: { $0.admits(value) }) else {
            return "must be of type \(kinds.map(\.rawValue).joined(separator: " or ")), not \(value.typeName)"
        }
        if let choices, !choices.contains(value) { return "must be one of \(Value.array(choices))" }
        if let number = value.number {
            if let minimum = bounds.minimum, !(number >= minimum) { return "must be at least \(Self.written(minimum))" }
            if let maximum = bounds.maximum, !(number <= maximum) { return "must be at most \(Self.written(maximum))" }
        }
        if isDate, let text = value.string, ISO8601.date(from: text) == nil {
            return "must be an ISO 8601 time, such as 2030-01-31T09:00:00Z"
        }
        if length.isBounded, let count = value.string?.unicodeScalars.count ?? value.bytes?.count,
            !length.contains(count)
        {
            return "must have a length of \(length)"
        }
        if let count = value.array?.count, !itemCount.contains(count) { return "must have \(itemCount) items" }
        return nil
    }
}

/// How many of something there may be.
package struct CountRange: Sendable, CustomStringConvertible {
    package let minimum: Int
    package let maximum: Int?

    init(_ fields: Fields, _ lowKey: String, _ highKey: String) throws {
        minimum = try fields.count(lowKey) ?? 0
        maximum = try fields.count(highKey)
        guard minimum <= maximum ?? .max else { throw fields.problem(lowKey, "is greater than \(highKey.quoted).") }
    }

    var isBounded: Bool { minimum > 0 || maximum != nil }

    func contains(_ count: Int) -> Bool { count >= minimum && count <= maximum ?? .max }

    package var description: String {
        guard let maximum else { return "at least \(minimum)" }
        if minimum == maximum { return "exactly \(minimum)" }
        return minimum == 0 ? "at most \(maximum)" : "\(minimum) to \(maximum)"
    }
}
