import Glibc
import KineticsCatalog
import KineticsGenerator
import KineticsModel
import KineticsSystem
import TestSupport

/// Writes code for scripts/test-generated to check: that of COUNT random definitions, of one whose names are the very
/// words of generated code, and of one that is nested almost as deeply as a document may be. The Swift goes into one
/// file, and the Python into a module for each definition.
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
    private static let otherSwiftWords: [String] = """
        AllCases Any AnyObject CodingKeys Failure Hasher ID Never Optional Protocol RawValue Self Type actor allCases \
        associatedtype borrow borrowing break class consume consuming continue copy defer deinit didSet discard \
        dynamicType each extension fallthrough false hash hashValue indirect inout internal isolated lazy \
        localizedDescription macro none nonisolated open operator package precedencegroup repeat rethrows sending set \
        subscript super then true unowned unsafe weak while willSet
        """.fields(separatedBy: " ")

    /// The same for Python: its keywords, and what classes, enums, dataclasses and protocols have of their own.
    private static let otherPythonWords: [String] = """
        Any BaseException Enum Exception InitVar KW_ONLY NotImplemented StopIteration True TypeError __class__ \
        __debug__ __init__ __slots__ _ignore_ _missing_ _name_ _value_ assert break builtins case continue del elif \
        finally global match mro nonlocal pass register title upper while yield
        """.fields(separatedBy: " ")

    static func main() throws {
        let arguments = Array(Environment.arguments)
        guard arguments.count == 3, let first = UInt64(arguments[0]), let count = UInt64(arguments[1]) else {
            print("usage: write-generated FIRST_SEED COUNT FOLDER")
            exit(2)
        }
        let folder = arguments[2]
        let random = (first..<first + count).map { seed in
            var random = RandomDefinition(seed: seed)
            return random.document(id: "seed\(seed)")
        }
        let swift = try batch(in: .swift, with: random).map(\.text).joined(separator: "\n")
        try Files.replace(folder + "/batch.swift", with: Array(swift.utf8))
        for module in try batch(in: .python, with: random) {
            try Files.replace("\(folder)/\(module.namespace).py", with: Array(module.text.utf8))
        }
    }

    private static func batch(in language: Language, with random: [Value]) throws -> [GeneratedCode] {
        let documents = random + [definition(naming: try words(of: language)), deepDefinition()]
        return try documents.map { try language.generate(from: ServiceDefinition($0)) }
    }

    private static func words(of language: Language) throws -> [String] {
        let code = try language.generate(from: ServiceDefinition(sample)).text
        let prose = language == .swift ? "//" : "\"\"\""
        let lines = code.fields(separatedBy: "\n").filter { !$0.trimmed.hasPrefix(prose) }
        let words = lines.flatMap { $0.split { !$0.isLetter && !$0.isNumber && $0 != "_" } }.map(String.init)
        return Set(words + (language == .swift ? otherSwiftWords : otherPythonWords)).sorted()
    }

    /// Each capitalized word is a type, and each other word a method, a topic, a field, a choice and an error.
    private static func definition(naming words: [String]) -> Value {
        let members = words.filter { $0.first?.isLowercase == true || $0.hasSuffix("_") }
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
