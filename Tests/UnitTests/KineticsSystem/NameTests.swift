import KineticsSystem
import TestSupport
import XCTest

final class NameTests: XCTestCase {
    func testAnyBytesComeBackUnchanged() throws {
        var generator = SeededGenerator(state: 4)
        let edges: [UInt8] = [0, 0x2F, 0x80, 0x8F, 0xA0, 0xBE, 0xBF, 0xC0, 0xC3, 0xE0, 0xED, 0xF0, 0xF4, 0xFF]
        // A surrogate, an overlong slash, a mark, and the scalars that stand for stray bytes.
        var samples = try ["eda080", "c0af", "efbbbf", "f48fbe80", "f48fbfbf"].map(unhex) + (0...255).map { [$0] }
        for _ in 0..<3000 { samples.append((0..<6).compactMap { _ in edges.randomElement(using: &generator) }) }
        for bytes in samples { XCTAssertEqual(String(native: bytes).nativeBytes, bytes) }
    }

    func testValidTextIsReadAsItself() {
        let bytes = Array("\u{E9}e\u{301}\u{1F600}".utf8)
        XCTAssertEqual(Array(String(native: bytes).utf8), bytes)
    }

    func testNumberGoesBeforeTheExtension() {
        XCTAssertEqual(Path.numbered("plan.md", 1), "plan.md")
        XCTAssertEqual(
            ["plan.md", "plan", ".profile", "a.tar.gz"].map { Path.numbered($0, 2) },
            ["plan (2).md", "plan (2)", ".profile (2)", "a.tar (2).gz"])
    }

    func testNumberedNameIsShortenedByWholeCharacters() {
        XCTAssertEqual(
            Path.numbered(String(repeating: "\u{E9}", count: 126) + ".md", 10),
            String(repeating: "\u{E9}", count: 123) + " (10).md")
    }
}
