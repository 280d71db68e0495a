import KineticsModel
import XCTest

final class IdentifierTests: XCTestCase {
    func testTrailingZerosDoNotCountButSpellingIsKept() throws {
        XCTAssertEqual(try Set(["1", "1.0", "1.0.0.0"].map { try Version($0) }), [.initial])
        XCTAssertEqual(try Version("1.0").description, "1.0")
    }

    func testVersionsSortByNumber() throws {
        let sorted = try ["2", "1.10", "1.9", "1.9.0.1"].map { try Version($0) }.sorted()
        XCTAssertEqual(sorted.map(\.description), ["1.9", "1.9.0.1", "1.10", "2"])
    }

    func testMalformedVersionIsRefused() {
        for text in ["", "1.", "1..2", "1.2.3.4.5", "+1", "-1", "v1", " 1", "\u{661}", "99999999999"] {
            assertThrows(.invalidArgument, text) { try Version(text) }
        }
    }

    func testBundleIDIsSafeAsAFileNameAndAnArgument() {
        for text in ["a", "com.Example-1.my_app", String(repeating: "a", count: 255)] {
            XCTAssertNoThrow(try Identifier.checkBundleID(text))
        }
        for text in ["", "..", "a.", "a/b", "-a", "a b", "a\0", "\u{E9}", String(repeating: "a", count: 256)] {
            assertThrows(.invalidArgument, text) { try Identifier.checkBundleID(text) }
        }
    }

    func testMethodNameIsPrintableAndFitsALengthByte() {
        XCTAssertNoThrow(try Identifier.checkMethod("open file: \u{E9}"))
        for text in ["", "a\n", "\u{202E}", String(repeating: "\u{E9}", count: 128)] {
            assertThrows(.invalidArgument, text) { try Identifier.checkMethod(text) }
        }
    }

    func testRequirementWithoutAVersionIsMetByAny() throws {
        let key = try ServiceKey(id: "a.b", version: Version("2"))
        let met = try ["a.b", "a.b@2.0", "a.b@1", "a.c"].map { try ServiceRequirement($0).isMet(by: key) }
        XCTAssertEqual(met, [true, true, false, false])
        for text in ["", "@1", "a@", "a@1@2"] { assertThrows(.invalidArgument, text) { try ServiceRequirement(text) } }
    }
}
