import KineticsModel

/// Makes legal service definitions whose names and descriptions are as awkward as can be.
package struct RandomDefinition {
    /// It follows each attempt to break out of a comment or a string. No name can be made of it.
    package static let marker: String = "@@@"

    private static let names: [String] = [
        "init", "self", "Self", "Type", "Protocol", "Any", "_", "__", "default", "in", "inout", "try", "await", "nil",
        "String", "Value", "Error", "Data", "Swift", "AppKinetics", "hashValue", "encode", "rawValue", "app", "timeout",
        "a b", "a-b", "a_b", "aB", "A_B", "aB_2", "1", "1st", "$0", "`", "+", "...", "🙂", "👩‍👧", "größe", "名前", "ℂ",
        "ǅ", "ŉ", "İ", "\u{301}", "e\u{301}", "\u{3164}", "٣", "·", "\"" + marker, "\\(" + marker + ")", "\\",
        String(repeating: "long", count: 63),
    ]
    private static let breakouts: [String] = [
        "*/", "/*", "\n", "\r", "\r\n", "\u{B}", "\u{85}", "\u{2028}", "\u{2029}", "\u{202E}", "\u{2066}", "\u{200F}",
        "\0", "\u{1B}", "\u{FEFF}", "\"", "\"\"\"", "\\", "\\(", "\"\u{301}", "<#",
    ]
    private static let kinds: [String] = [
        "null", "boolean", "integer", "number", "string", "UInt8Array", "array", "object", "object",
    ]

    private var generator: SeededGenerator

    package init(seed: UInt64) { generator = SeededGenerator(state: seed) }

    package mutating func document(id: String) -> Value {
        var methods: [String: Value] = [:]
        for _ in 0...number(below: 3) {
            methods[pick(Self.names)] = method()
        }
        var topics: [String: Value] = [:]
        for _ in 0..<number(below: 3) {
            let name = pick(["\(id).init", "\(id).a-b", "a.b", "_", "1", "Type", "default"])
            topics[name] = ["description": .string(text()), "parameters": schema(depth: 1)]
        }
        return [
            "service-id": .string(id), "version": .string(pick(["1", "0.0.1", "2.10.0.0"])), "title": .string(text()),
            "methods": .dictionary(methods), "topics": .dictionary(topics),
        ]
    }

    private mutating func method() -> Value {
        var method: [String: Value] = ["description": .string(text())]
        for key in ["parameters", "result", "items"] where number(below: 3) > 0 {
            method[key] = schema(depth: 0)
        }
        method["reply"] = pick(method["items"] == nil ? ["always", "onFailure", "never"] : ["always", "onFailure"])
        method["attachments"] = pick([[:], ["max": 0], ["min": 1]])
        var errors: [String: Value] = [:]
        for _ in 0..<number(below: 4) {
            errors[pick(["0", "1", "+1", "-1", "9223372036854775807"])] = .string(name())
        }
        method["errors"] = .dictionary(errors)
        return .dictionary(method)
    }

    private mutating func schema(depth: Int) -> Value {
        let kind = pick(Self.kinds)
        let other = pick(Self.kinds)
        var schema: [String: Value] = ["description": .string(text())]
        schema["type"] = pick([
            .string(kind), .string(kind), [.string(kind), "null"], [.string(kind), .string(other)],
        ])
        if number(below: 3) == 0 { schema["title"] = .string(name()) }
        if kind == "string" { schema["enum"] = .array((0..<number(below: 6)).map { _ in .string(name()) }) }
        if kind == "array", depth < 3 { schema["items"] = self.schema(depth: depth + 1) }
        guard kind == "object", depth < 3 else { return .dictionary(schema) }

        var properties: [String: Value] = [:]
        var required: [Value] = []
        for _ in 0..<number(below: 6) {
            let key = name().trimmed
            if number(below: 5) > 0 { properties[key] = self.schema(depth: depth + 1) }
            if number(below: 2) > 0 { required.append(.string(key)) }
        }
        schema["properties"] = .dictionary(properties)
        schema["required"] = .array(required)
        schema["additionalProperties"] = pick([true, false])
        return .dictionary(schema)
    }

    private mutating func name() -> String {
        switch number(below: 8) {
        case 0: text()
        case 1: String(String.UnicodeScalarView((0..<3).compactMap { _ in Unicode.Scalar(number(below: 0x20000)) }))
        default: pick(Self.names)
        }
    }

    private mutating func text() -> String {
        (0..<number(below: 3)).map { _ in pick(Self.breakouts) + Self.marker }.joined()
    }

    private mutating func number(below limit: Int) -> Int { Int.random(in: 0..<limit, using: &generator) }

    private mutating func pick<Choice>(_ choices: [Choice]) -> Choice { choices[number(below: choices.count)] }
}
