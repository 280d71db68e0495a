import KineticsModel
import KineticsProtocol
import TestSupport
import XCTest

final class CBORTests: XCTestCase {
    /// One example of RFC 7049's appendix A. `value` is nil where no `Value` can hold it.
    private struct Example: Decodable {
        let hex: String
        let isDefinite: Bool
        let value: Value?

        init(from decoder: any Decoder) throws {
            let fields = try decoder.container(keyedBy: PlainKey.self)
            let decoded = PlainKey(stringValue: "decoded")
            hex = try fields.decode(String.self, forKey: PlainKey(stringValue: "hex"))
            isDefinite = try fields.decode(Bool.self, forKey: PlainKey(stringValue: "roundtrip"))
            if let diagnostic = try fields.decodeIfPresent(String.self, forKey: PlainKey(stringValue: "diagnostic")) {
                let known: [String: Value] = [
                    "Infinity": .double(.infinity), "-Infinity": .double(-.infinity), "NaN": .double(.nan),
                    "h''": .bytes(Data()), "h'01020304'": .bytes(Data([1, 2, 3, 4])),
                    "(_ h'0102', h'030405')": .bytes(Data([1, 2, 3, 4, 5])),
                ]
                value = known[diagnostic]
            } else if ["f9", "fa", "fb"].contains(hex.prefix(2)) {
                value = .double(try fields.decode(Double.self, forKey: decoded))
            } else {
                // Only an integer beyond 64 signed bits comes out as a double here.
                let read = try fields.decode(Value.self, forKey: decoded)
                value = read.double == nil ? read : nil
            }
        }
    }

    func testPublishedExamplesAreReadExactlyOrRefused() throws {
        let text = try Data(contentsOf: URL(fileURLWithPath: sharedPath("vectors/cbor-appendix-a.json")))
        var read = 0
        var refused = 0
        var rewritten = 0
        for example in try JSONDecoder().decode([Example].self, from: text) {
            let bytes = try unhex(example.hex)
            guard let expected = example.value else {
                assertThrows(.invalidParams, example.hex) { try CBORReader.decode(bytes) }
                refused += 1
                continue
            }
            // Descriptions tell -0.0 from 0.0, and make NaN equal to itself.
            let value = try CBORReader.decode(bytes)
            XCTAssertEqual(value.description, expected.description, example.hex)
            read += 1
            // The writer uses only 64-bit floats, and keeps no order of keys.
            let isOurForm = expected.double == nil ? example.isDefinite : bytes[0] == 0xFB
            guard isOurForm, expected.dictionary?.count ?? 0 <= 1 else { continue }
            XCTAssertEqual(try CBORWriter.encode(value).hex, example.hex)
            rewritten += 1
        }
        XCTAssertEqual([read, refused, rewritten], [67, 15, 38])
    }

    func testValuesAreWrittenWithTheShortestHeads() throws {
        let fixtures: [(Value, String)] = [
            (.null, "f6"), (false, "f4"), (true, "f5"), (23, "17"), (24, "1818"), (255, "18ff"), (256, "190100"),
            (65535, "19ffff"), (65536, "1a00010000"), (4_294_967_295, "1affffffff"),
            (4_294_967_296, "1b0000000100000000"), (-24, "37"), (-25, "3818"),
            (.integer(.max), "1b7fffffffffffffff"), (.integer(.min), "3b7fffffffffffffff"),
            (2.0, "fb4000000000000000"), ("\u{E9}", "62c3a9"), ("e\u{301}", "6365cc81"),
            (.bytes(Data([0, 255])), "4200ff"), ([[], [:]], "8280a0"), (["k": [7]], "a1616b8107"),
        ]
        for (value, hex) in fixtures {
            XCTAssertEqual(try CBORWriter.encode(value).hex, hex)
            XCTAssertEqual(try CBORReader.decode(unhex(hex)), value)
            XCTAssertEqual(try CBORWriter.encode(CBORReader.decode(unhex(hex))).hex, hex)
        }
    }

    func testOtherEncodersFormsAreRead() throws {
        let fixtures: [(String, Value)] = [
            ("1b0000000000000007", 7), ("f94000", 2.0), ("fa40200000", 2.5), ("9f0708ff", [7, 8]),
            ("bf616b07ff", ["k": 7]), ("7f61786179ff", "xy"), ("5f41074108ff", .bytes(Data([7, 8]))),
        ]
        for (hex, value) in fixtures { XCTAssertEqual(try CBORReader.decode(unhex(hex)), value) }
    }

    func testWhatNoValueCanHoldIsRefused() {
        let fixtures = [
            "1b8000000000000000", "3b8000000000000000", "c107", "f7", "e0", "a10707", "a2616b01616b02", "61ff",
            "63eda080", "1c", "1f", "ff", "0707", "7f4107ff", "7f61c361a9ff", "bf616bff", "9bffffffffffffffff",
        ]
        for hex in fixtures { assertThrows(.invalidParams, hex) { try CBORReader.decode(unhex(hex)) } }
    }

    func testInputCutAtAnyByteIsRefused() throws {
        let value: Value = ["a": [70000, -300, 1.5, "text", .null], "b": .bytes(Data(count: 30))]
        for bytes in [try CBORWriter.encode(value), try unhex("bf616b9f7f6178ff5f4107fff94000ffff")] {
            XCTAssertNoThrow(try CBORReader.decode(bytes))
            for cut in bytes.indices { assertThrows(.invalidParams) { try CBORReader.decode(Array(bytes[..<cut])) } }
        }
    }

    func testSizeLimitIsExact() throws {
        try checkLimit(Limits.parameterBytes - 5) { count in
            (.bytes(Data(count: count)), head(0x5A, count) + [UInt8](repeating: 0, count: count))
        }
    }

    func testItemLimitIsExact() throws {
        try checkLimit(Limits.parameterItems - 1) { count in
            (.array(Array(repeating: .null, count: count)), head(0x9A, count) + [UInt8](repeating: 0xF6, count: count))
        }
    }

    func testDepthLimitIsExact() throws {
        try checkLimit(Limits.parameterDepth) { depth in
            (0..<depth).reduce((Value.null, [UInt8]([0xF6]))) { inner, _ in (.array([inner.0]), [0x81] + inner.1) }
        }
        try checkLimit(Limits.parameterDepth) { depth in
            (0..<depth).reduce((Value.null, [UInt8]([0xF6]))) { inner, _ in
                (.dictionary(["": inner.0]), [0xA1, 0x60] + inner.1)
            }
        }
    }

    func testRandomValuesSurviveCBORAndJSON() throws {
        var generator = SeededGenerator(state: 1)
        for _ in 0..<300 {
            let value = randomValue(depth: 4, using: &generator)
            XCTAssertEqual(try CBORReader.decode(CBORWriter.encode(value)), value)
            XCTAssertEqual(try JSONReader.read(Array(value.description.utf8), source: "Input"), value)
        }
    }

    private func head(_ initial: UInt8, _ count: Int) -> [UInt8] {
        [initial] + withUnsafeBytes(of: UInt32(count).bigEndian) { Array($0) }
    }

    private func checkLimit(_ limit: Int, _ make: (Int) -> (Value, [UInt8])) throws {
        let largest = make(limit)
        let excessive = make(limit + 1)
        XCTAssertTrue(try Data(CBORWriter.encode(largest.0)) == Data(largest.1))
        XCTAssertTrue(try CBORReader.decode(largest.1) == largest.0)
        assertThrows(.limitExceeded) { try CBORWriter.encode(excessive.0) }
        assertThrows(.limitExceeded) { try CBORReader.decode(excessive.1) }
    }

    private func randomValue(depth: Int, using generator: inout SeededGenerator) -> Value {
        let bits = generator.next()
        let count = Int(generator.next() % 6)
        switch generator.next() % (depth == 0 ? 6 : 10) {
        case 0: return .null
        case 1: return .bool(bits.isMultiple(of: 2))
        case 2: return .integer(Int64(bitPattern: bits) >> Int64(generator.next() % 64))
        case 3: return .double(Double(bitPattern: bits).isNaN ? .infinity : Double(bitPattern: bits))
        case 4:
            let scalars = (0..<count).compactMap { _ in Unicode.Scalar(UInt32(generator.next() >> (47 + bits % 12))) }
            return .string(String(String.UnicodeScalarView(scalars)))
        case 5: return .bytes(Data((0..<count * 9).map { _ in UInt8(truncatingIfNeeded: generator.next()) }))
        case 6, 7: return .array((0..<count).map { _ in randomValue(depth: depth - 1, using: &generator) })
        default:
            let entries = (0..<count).map { ("key\($0)", randomValue(depth: depth - 1, using: &generator)) }
            return .dictionary(Dictionary(uniqueKeysWithValues: entries))
        }
    }
}
