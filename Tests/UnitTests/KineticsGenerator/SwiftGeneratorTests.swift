import KineticsCatalog
import KineticsGenerator
import KineticsModel
import KineticsSystem
import TestSupport
import XCTest

/// The text of generated code. The target GeneratedServices and scripts/test-generated show that it compiles.
final class SwiftGeneratorTests: XCTestCase {
    func testNamespaceTellsServicesAndVersionsApart() throws {
        func namespace(_ id: String, _ version: String, codeName: Value = .null) throws -> String {
            try generate([
                "service-id": .string(id), "version": .string(version), "code-name": codeName, "methods": ["m": [:]],
            ]).namespace
        }
        XCTAssertEqual(try namespace("com.example.edit-file", "1.0.0.0"), "ComExampleEditFileV1")
        XCTAssertEqual(try namespace("com.example.edit-file", "01.0.2"), "ComExampleEditFileV1_0_2")
        XCTAssertEqual(try namespace("7", "0"), "Type7V0")
        XCTAssertEqual(try namespace("a.b", "2", codeName: "my notes"), "MyNotesV2")
        XCTAssertThrowsError(try namespace("a.b", "2", codeName: 1))
    }

    func testNamesBecomeDistinctIdentifiers() throws {
        let expected = [
            ("a-b", "aB_2"), ("aB", "aB"), ("IN_PROGRESS", "inProgress"), ("URLList", "urlList"), ("userID", "userID"),
            ("default", "`default`"), ("self", "self_"), ("Self", "self_2"), ("rawValue", "rawValue_"), ("3d", "_3d"),
            ("+", "plusSign"), ("", "unnamed"), ("Größe", "größe"),
        ]
        let text = try code(parameters: ["enum": .array(expected.map { .string($0.0) })])
        for (choice, identifier) in expected {
            XCTAssertTrue(text.contains("case \(identifier) = \"\(choice)\"\n"), choice)
        }
    }

    func testEachSchemaGetsTheNarrowestTypeThatHoldsItsValues() throws {
        let expected: [(Value, String)] = [
            (["type": ["integer", "number"]], "Double"), (["type": ["null", "boolean"]], "Bool?"),
            (["type": "number", "enum": [1, 2]], "Int"), (["type": "number", "enum": [1, 2.5]], "Value"),
            (["type": ["string", "null"], "enum": ["a"]], "MParametersF"), (["enum": ["a", .null]], "MParametersF?"),
            (["type": "array"], "[Value]"), (["type": "object"], "[String: Value]"), (["enum": []], "Value"),
            (["properties": ["a": [:]]], "Value"), (["type": "string", "format": "date-time"], "String"),
        ]
        for (schema, type) in expected {
            let text = try code(parameters: ["type": "object", "required": ["f"], "properties": ["f": schema]])
            XCTAssertTrue(text.contains("public var f: \(type)\n"), "\(schema)")
        }
    }

    func testOnlyEqualSchemasShareATitle() throws {
        let properties: Value = [
            "a": ["title": "Size", "enum": ["s"]], "b": ["title": "Size", "enum": ["s"], "description": "Again."],
            "c": ["title": "Size", "enum": ["m"]],
        ]
        let text = try code(parameters: ["type": "object", "properties": properties])
        XCTAssertTrue(text.contains("init(a: Size? = nil, b: Size? = nil, c: Size_2? = nil,"))
    }

    func testDescriptionsBecomeDocComments() throws {
        let text = try code(parameters: ["type": "object", "properties": ["f": ["description": "One\r\nTwo\u{1B}"]]])
        XCTAssertTrue(text.contains("/// One\n        /// Two\\u001b\n        public var f"))
    }

    func testRandomDefinitionsGiveTheSameCodeEachTimeAndTheirTextStaysText() throws {
        for seed in UInt64(1)...100 {
            var random = RandomDefinition(seed: seed)
            let document = random.document(id: "a.b")
            let text = try generate(document).text
            let reread = try Document.json(Array(document.description.utf8), source: "The definition")
            XCTAssertTrue(try generate(reread).text == text, "Seed \(seed)")
            for line in text.fields(separatedBy: "\n") where !line.utf8.allSatisfy(Self.isHarmless) {
                let scalars = line.unicodeScalars
                XCTAssertFalse(scalars.contains { $0.isControl || $0.properties.isBidiControl }, "Seed \(seed)")
                XCTAssertFalse(Self.codeAlone(in: line).contains(RandomDefinition.marker), "Seed \(seed): \(line)")
            }
        }
    }

    func testCodeGrowsInProportionToTheDefinition() throws {
        // The keys all convert to one name, and each of their types is named after the long key above them.
        func size(fields count: Int) throws -> Int {
            let keys = (0..<count).map { "a" + String($0, radix: 2).map { $0 == "0" ? "-" : "+" } }
            let properties = Dictionary(uniqueKeysWithValues: keys.map { ($0, ["enum": ["x"]] as Value) })
            let inner: Value = ["type": "object", "properties": .dictionary(properties)]
            let longKey = String(repeating: "key ", count: count) + "end"
            return try code(parameters: ["type": "object", "properties": [longKey: inner]]).utf8.count
        }
        XCTAssertLessThan(try size(fields: 2000), try size(fields: 500) * 9 / 2)
    }

    func testEachBuiltInDefinitionIsCompiledWithTheTests() throws {
        let builtIn = try Files.list(Checkout.root + "/ServiceDefinitions").filter { $0.hasSuffix(".json") }
        XCTAssertEqual(
            try Files.list(Checkout.root + "/Tests/GeneratedServices/BuiltIn").sorted(),
            builtIn.map { $0.dropLast("json".count) + "service.json" }.sorted(),
            "Add a link to each built-in definition.")
    }

    private func generate(_ document: Value) throws -> GeneratedCode {
        try Language.swift.generate(from: ServiceDefinition(document))
    }

    private func code(parameters: Value) throws -> String {
        try generate(["service-id": "a.b", "version": "1", "methods": ["m": ["parameters": parameters]]]).text
    }

    private static func isHarmless(_ byte: UInt8) -> Bool { (0x20..<0x7F).contains(byte) && byte != UInt8(ascii: "@") }

    /// A line without its comment and the contents of its strings. What follows an interpolation counts as code.
    private static func codeAlone(in line: String) -> String {
        var code = ""
        var isInString = false
        var rest = line.unicodeScalars[...]
        while let scalar = rest.popFirst() {
            if scalar == "\"" {
                isInString.toggle()
            } else if isInString {
                if scalar == "\\", rest.popFirst() == "(" { return code + String(rest) }
            } else if scalar == "/", rest.first == "/" {
                break
            } else {
                code.unicodeScalars.append(scalar)
            }
        }
        return code
    }
}
