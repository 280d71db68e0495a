import Foundation
import KineticsModel
import KineticsProtocol
import KineticsSystem
import TestSupport
import XCTest

final class EncodedValueTests: XCTestCase {
    func testAnyRangeOfAValueWithLongByteStringsIsThatOfItsPlainEncoding() throws {
        var generator = SeededGenerator(state: 1)
        for _ in 0..<50 {
            let strings = (0..<Int.random(in: 0...5, using: &generator)).map { _ in
                Data(randomBytes([300, 16_383, 16_384, 40_000].randomElement(using: &generator) ?? 0))
            }
            var writer = CBORWriter()
            try writer.write(.array(strings.map(Value.bytes)))
            let heads = strings.map { [0x59, UInt8($0.count >> 8), UInt8($0.count & 255)] }
            let plain: [UInt8] = [0x80 + UInt8(strings.count)] + zip(heads, strings).flatMap { $0 + $1 }
            XCTAssertEqual(writer.encoded.count, plain.count)

            let start = Int.random(in: 0...plain.count, using: &generator)
            for range in [plain.indices, start..<Int.random(in: start...plain.count, using: &generator)] {
                var pieces: [UInt8] = []
                writer.encoded.forEachPiece(in: range) { pieces += $0 }
                XCTAssertTrue(pieces == Array(plain[range]))
            }
        }
    }
}
