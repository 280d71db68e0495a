import Foundation
import KineticsProtocol
import XCTest

final class PasswordRulesTests: XCTestCase {
    func testEveryRuleTreatsTheSpellingsOfEveryCharacterAlike() {
        let rules: [PasswordRules] = [
            PasswordRules(minimumLength: 3, requiresDigit: false, requiresMixedCase: false, requiresSymbol: false),
            PasswordRules(minimumLength: 0, requiresDigit: true, requiresMixedCase: false, requiresSymbol: false),
            PasswordRules(minimumLength: 0, requiresDigit: false, requiresMixedCase: true, requiresSymbol: false),
            PasswordRules(minimumLength: 0, requiresDigit: false, requiresMixedCase: false, requiresSymbol: true),
        ]
        var unlike: [String] = []
        for scalar in (UInt32(0x80)..<0x30000).compactMap(Unicode.Scalar.init) {
            let composed = "a" + String(scalar)
            let decomposed = composed.decomposedStringWithCanonicalMapping
            guard !composed.utf8.elementsEqual(decomposed.utf8) else { continue }
            if rules.contains(where: { $0.complaint(about: composed) != $0.complaint(about: decomposed) }) {
                unlike.append(String(scalar.value, radix: 16))
            }
        }
        XCTAssertEqual(unlike, [])
    }
}
