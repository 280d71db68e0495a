import Glibc
import KineticsCatalog
import KineticsGenerator
import KineticsModel
import KineticsSystem
import TestSupport

/// Prints Swift code for scripts/test-generated to compile: that of COUNT random definitions, of one whose names are
/// the very words of generated code, and of one that is nested almost as deeply as a document may be.
@main
enum WriteGenerated {
    private static let sample: Value = [
        "service-id": "sample", "version": "1", "topics": ["a": [:]],
        "methods": [
            "a": ["items": ["enum": ["a"]], "errors": ["1": "a"]],
            "b": ["parameters": ["type": "object", "properties": ["a": ["type": "UInt8Array"]]]],
        ],
    ]
    /// Swift gives a meaning to these too, though the generated code does not use them.
    private static let otherWords: [String] = """
        AllCases Any AnyObject CodingKeys Failure Hasher ID Never Optional Protocol RawValue Self Type actor allCases \
        associatedtype borrow borrowing break class consume consuming continue copy defer deinit didSet discard \
        dynamicType each extension fallthrough false hash hashValue indirect inout internal isolated lazy \
        localizedDescription macro none nonisolated open operator package precedencegroup repeat rethrows sending set \
        subscript super then true unowned unsafe weak while willSet
        """.fields(separatedBy: " ")

    static func main() throws {
        let numbers = Environment.arguments.compactMap { UInt64($0) }
        guard numbers.count == 2 else {
            print("usage: write-generated FIRST_SEED COUNT")
            exit(2)
        }
        for seed in numbers[0]..<numbers[0] + numbers[1] {
            var random = RandomDefinition(seed: seed)
            print(try code(for: random.document(id: "seed\(seed)")))
        }
        print(try code(for: definition(naming: words(in: code(for: sample)))))
        print(try code(for: deepDefinition()))
    }

    private static func code(for document: Value) throws -> String {
        try Language.swift.generate(from: ServiceDefinition(document)).text
    }

    private static func words(in code: String) -> [String] {
        let lines = code.fields(separatedBy: "\n").filter { !$0.trimmed.hasPrefix("//") }
        let words = lines.flatMap { $0.split { !$0.isLetter && !$0.isNumber } }.map(String.init)
        return Set(words + otherWords).sorted()
    }

    /// Each capitalized word is a type, and each other word a method, a topic, a field, a choice and an error.
    private static func definition(naming words: [String]) -> Value {
        let members = words.filter { $0.first?.isLowercase == true }
        let types = words.filter { $0.first?.isUppercase == true }
        let list = Value.array(members.map(Value.string))
        let errors = object(members.indices.map(String.init)) { index, _ in .string(members[index]) }
        let properties = object(types) { _, word in ["title": .string(word), "enum": ["a"]] }
        var methods = object(members) { _, _ in ["parameters": ["type": "UInt8Array"]] }
        methods["with types"] = ["parameters": ["type": "object", "properties": .dictionary(properties)]]
        methods["with members"] = [
            "parameters": ["type": "object", "required": list], "items": ["enum": list], "errors": .dictionary(errors),
        ]
        return [
            "service-id": "words", "version": "1", "methods": .dictionary(methods),
            "topics": .dictionary(object(members) { _, _ in [:] }),
        ]
    }

    private static func deepDefinition() -> Value {
        var schema: Value = ["type": "integer"]
        for _ in 0..<56 {
            schema = ["type": ["array", "null"], "items": schema]
        }
        let object: Value = ["type": "object", "properties": ["a": schema]]
        return [
            "service-id": "deep", "version": "1", "topics": ["a": ["parameters": schema]],
            "methods": ["a": ["parameters": schema, "result": schema], "b": ["parameters": object, "items": schema]],
        ]
    }

    private static func object(_ keys: [String], _ value: (Int, String) -> Value) -> [String: Value] {
        Dictionary(uniqueKeysWithValues: keys.enumerated().map { ($1, value($0, $1)) })
    }
}
