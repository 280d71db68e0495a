import AppKinetics
import XCTest

/// `service generate`, with no broker running.
final class GenerateVerbTests: ProductTestCase {
    private let definition: String = #"{"service-id": "com.example.search", "version": "2", "methods": {"find": {}}}"#

    func testFileAndStandardInputGiveTheSameCode() throws {
        let path = try world.write("search.json", definition.utf8)
        let printed = try world.cli("service", "generate", path, "--language", "swift").output
        assertContains(printed, "public enum ComExampleSearchV2 {")
        XCTAssertEqual(
            try world.cli("service", "generate", "-", "--language=swift", "--json", input: definition).json,
            [
                "id": "com.example.search", "version": "2", "language": "swift", "namespace": "ComExampleSearchV2",
                "code": .string(printed),
            ])
    }

    func testUnknownLanguageIsWrongUsage() throws {
        let ending = try world.attempt(["service", "generate", "-", "--language", "cobol"], input: definition)
        XCTAssertEqual(ending.code, 2)
        assertContains(ending.errors, #"no generator for the language "cobol". Use: swift"#)
    }

    func testFaultInTheDefinitionNamesTheFileAndTheField() throws {
        _ = try world.write("search.json", (definition.dropLast() + #", "code-name": 1}"#).utf8)
        try expectRefusal(
            "service", "generate", "search.json", "--language", "swift", is: "invalidArgument",
            saying: #""search.json": The field "code-name" must be a string"#)
    }
}
