import KineticsCrypto
import XCTest

final class TypedCodeTests: XCTestCase {
    func testCaseDashesAndLookalikesDoNotMatter() {
        for typed in ["AB011-XYZ29", "ab011xyz29", " ABOIL xyz29\n", "aboil\u{2013}XYZ29"] {
            XCTAssertEqual(TypedCode(typed, groups: 2)?.formatted, "AB011-XYZ29", typed)
        }
    }

    func testWrongLengthOrAlphabetIsRefused() {
        for typed in ["", "ABCD", "ABCDEF", "ABCDU", "ABCD!", "ABCD\u{C9}"] {
            XCTAssertNil(TypedCode(typed, groups: 1), typed)
        }
    }

    func testHashDependsOnCodeAndPurposeButNotSpelling() throws {
        let code = TypedCode(groups: 3)
        let hash = try code.hash(for: "a")
        XCTAssertEqual(try TypedCode(code.formatted.lowercased(), groups: 3)?.hash(for: "a"), hash)
        XCTAssertNotEqual(try code.hash(for: "b"), hash)
        XCTAssertNotEqual(try TypedCode(groups: 3).hash(for: "a"), hash)
    }
}
