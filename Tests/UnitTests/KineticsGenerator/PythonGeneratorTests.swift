import KineticsCatalog
import KineticsGenerator
import KineticsModel
import TestSupport
import XCTest

/// The text of generated code. python/tests/test_generated.py and scripts/test-generated show that it runs.
final class PythonGeneratorTests: XCTestCase {
    func testModuleNameTellsServicesAndVersionsApart() throws {
        let named = try generate(["service-id": "com.example.edit-file", "version": "1.0.2", "methods": ["m": [:]]])
        XCTAssertEqual(named.namespace, "com_example_edit_file_v1_0_2")
        let numbered = try generate(["service-id": "7", "version": "0", "methods": ["m": [:]]])
        XCTAssertEqual(numbered.namespace, "n7_v0")
    }

    func testRandomDefinitionsGiveTheSameCodeEachTimeWithNoControlCharacter() throws {
        for seed in UInt64(1)...30 {
            var random = RandomDefinition(seed: seed)
            let document = random.document(id: "a.b")
            let text = try generate(document).text
            let reread = try Document.json(Array(document.description.utf8), source: "The definition")
            XCTAssertTrue(try generate(reread).text == text, "Seed \(seed)")
            XCTAssertFalse(text.unicodeScalars.contains { $0.isControl && $0 != "\n" }, "Seed \(seed)")
        }
    }

    private func generate(_ document: Value) throws -> GeneratedCode {
        try Language.python.generate(from: ServiceDefinition(document))
    }
}
