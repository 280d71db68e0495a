import KineticsModel
import KineticsProtocol
import XCTest

final class JSONTests: XCTestCase {
    func testIntegersDoublesAndBooleansStayApart() throws {
        XCTAssertEqual(try read(#"[1, 1.0, 1e0, true, "1", "1.0", null]"#), [1, 1.0, 1.0, true, "1", "1.0", .null])
        XCTAssertEqual(try read("1.0"), .double(1))
    }

    func testIntegersAreExactOrRefused() throws {
        XCTAssertEqual(try read("[9223372036854775807, -9223372036854775808]"), [.integer(.max), .integer(.min)])
        for text in ["9223372036854775808", "-9223372036854775809"] {
            assertContains(assertThrows(.invalidArgument) { try read(text) }, "64 signed bits")
        }
    }

    func testBase64ObjectIsBytesOnlyWhenAlone() throws {
        XCTAssertEqual(try read(#"{"$base64": "AP8="}"#), .bytes(Data([0, 255])))
        XCTAssertEqual(try read(#"{"$base64": "AP8=", "b": 1}"#), ["$base64": "AP8=", "b": 1])
        assertContains(assertThrows(.invalidArgument) { try read(#"{"$base64": "A!"}"#) }, "Base64")
    }

    func testRepeatedKeyIsRefused() throws {
        for text in [#"{"a": 1, "a": 2}"#, #"[{"b": {"a": 1, "\u0061": 1}}]"#] {
            assertContains(assertThrows(.invalidArgument) { try read(text) }, #"the key "a" twice"#)
        }
        XCTAssertEqual(try read(#"{"a": {"a": "\":"}}"#), ["a": ["a": "\":"]])
    }

    func testKeysThatDifferOnlyInUnicodeFormAreRefusedWithTheReason() {
        for text in ["{\"\u{E9}\": 1, \"e\u{301}\": 2}", #"{"\u00e9": 1, "e\u0301": 2}"#] {
            assertContains(assertThrows(.invalidArgument) { try read(text) }, "Unicode form")
        }
    }

    func testZeroIsReadWithAnyExponent() throws {
        for mantissa in ["0", "-0", "0.0", "0.00", "-0.000", "0.0000000"] {
            for exponent in ["", "e1", "E5", "e+12", "e-999"] where mantissa.contains(".") || !exponent.isEmpty {
                XCTAssertEqual(try read("[\(mantissa)\(exponent)]"), [0.0], mantissa + exponent)
            }
        }
        XCTAssertEqual(try read("-0e1").double?.sign, .minus)
        // These are spelt like numbers that are too large, and release 0.1.0 reads them.
        let long = "1" + String(repeating: "0", count: 320) + "e-300"
        XCTAssertEqual(try read("[0e400, \(long), 1]"), [0.0, 1e20, 1])
        XCTAssertEqual(try JSONReader.read(Array("[0e400] // x".utf8), source: "It", allowComments: true), [0.0])
        for text in ["00e1", "0e", "0e1.5", "0.e1", "-e1"] { assertThrows(.invalidArgument, text) { try read(text) } }
        for text in ["1e400", "1e-400"] { assertContains(assertThrows(.invalidArgument) { try read(text) }, "double") }
    }

    func testCommentsAreReadOnlyWhereAllowed() throws {
        let text = "// one: 1.5\n{\"url\": /* \"two\": */ \"http://a/*b*/\"}"
        XCTAssertEqual(try read(text, allowComments: true), ["url": "http://a/*b*/"])
        assertThrows(.invalidArgument) { try read(text) }
        assertThrows(.invalidArgument) { try read("1 /* open", allowComments: true) }
    }

    func testEveryEncodingIsReadWithOrWithoutAMark() throws {
        for encoding in [
            String.Encoding.utf8, .utf16LittleEndian, .utf16BigEndian, .utf32LittleEndian, .utf32BigEndian,
        ] {
            for mark in ["", "\u{FEFF}"] {
                let bytes = Array(try XCTUnwrap((mark + "[\"\u{E9}\u{1F600}\"]").data(using: encoding)))
                XCTAssertEqual(try JSONReader.read(bytes, source: "Input"), ["\u{E9}\u{1F600}"])
            }
        }
        assertThrows(.invalidArgument) { try JSONReader.read([0x22, 0xE9, 0x22], source: "Input") }
    }

    func testShortTextWithoutAMarkIsReadAsUTF16() throws {
        for encoding in [String.Encoding.utf16LittleEndian, .utf16BigEndian] {
            for value: Value in [7, "\u{20AC}", "\u{4E00}"] {
                let bytes = Array(try XCTUnwrap(value.description.data(using: encoding)))
                XCTAssertEqual(try JSONReader.read(bytes, source: "Input"), value)
            }
        }
    }

    func testTextThatEndsWithinACharacterIsRefused() {
        for bytes: [UInt8] in [[0x31, 0, 0x32, 0, 0x33], [0x31, 0, 0, 0, 0x32, 0], [0x31, 0, 0x20, 0, 0x3D, 0xD8]] {
            assertContains(assertThrows(.invalidArgument) { try JSONReader.read(bytes, source: "Input") }, "UTF-8")
        }
    }

    func testTrailingCommaIsRead() throws {
        XCTAssertEqual(try read(#"{"a": [1, ], }"#), ["a": [1]])
        for text in ["[,]", "[1,,]", "{,}", "1,"] { assertThrows(.invalidArgument, text) { try read(text) } }
    }

    func testCommentEndsAtACarriageReturn() throws {
        XCTAssertEqual(try read("[1, // one\r2]", allowComments: true), [1, 2])
    }

    func testZeroCharacterIsReadOnlyAsAnEscape() throws {
        XCTAssertEqual(try read(#"{"a\u0000b": "c\u0000d", "a": 1}"#), ["a\0b": "c\0d", "a": 1])
        for text in ["[12]\0 3", "[12]\0", "\"abc\0\""] { assertThrows(.invalidArgument, text) { try read(text) } }
    }

    func testHalfOfASurrogatePairIsRefused() {
        for text in [#""\ud83d""#, #""\ude00""#, #""\ud83d\u0041""#, #"{"\ude00": 1}"#] {
            assertContains(assertThrows(.invalidArgument, text) { try read(text) }, "surrogate pair")
        }
    }

    func testReadingStopsAtALimitBeforeItSeesTheRest() throws {
        let depth = Limits.parameterDepth
        let deepest = String(repeating: "[", count: depth) + #"{"$base64": ""}"# + String(repeating: "]", count: depth)
        XCTAssertEqual(try read(deepest).description, deepest.replacing(" ", with: ""))
        assertContains(assertThrows(.limitExceeded) { try read("[\(deepest)?") }, "levels deep")
        let items = "[" + String(repeating: "null,", count: Limits.parameterItems + 1)
        assertContains(assertThrows(.limitExceeded) { try read(items + "?") }, "items")
    }

    func testErrorGivesTheCauseAndTheLine() {
        let cases = [
            ("[1\n 2]", "line 2, column 2. Missing a comma"), ("[\n\"a\n]", "line 2, column 3. A string holds"),
            ("{\"a\": 1,\n\"a\": 2}", "line 2, an object has the key"), ("[\n1e999]", "line 2, a number"),
            ("[1,", "ends too early"), ("[NaN]", "column 2. Expected a string"), ("[1 // one\n]", "Comments are not"),
        ]
        for (text, cause) in cases { assertContains(assertThrows(.invalidArgument) { try read(text) }, cause) }
    }

    func testErrorGivesThePlaceInTheOriginalText() {
        assertContains(assertThrows(.invalidArgument) { try read("[1,\n 2,   ?]") }, "line 2, column 7")
        assertContains(assertThrows(.invalidArgument) { try read("[1,\n 2.5, ?]") }, "line 2, column 7")
        assertContains(
            assertThrows(.invalidArgument) { try read("/*\n*/[1, ?]", allowComments: true) }, "line 2, column 7")
    }

    func testErrorNamesTheUnexpectedCharacterAndItsFix() {
        let cases = [
            ("{\u{A0}\"a\": 1}", "Found U+00A0 (no-break space). Remove it"),
            ("[1,\u{200B}2]", "Found U+200B (zero width space). Remove it"),
            ("[\u{E0001}]", "Found U+E0001 (language tag). Remove it"),
            ("{\u{201C}a\u{201D}: 1}", "Found \u{201C} (left double quotation mark). Put keys and text in straight"),
            ("{'a': 1}", "Found ' (apostrophe). Put keys and text in straight double quotes."),
            ("[1 \"a\"]", "Found \" (quotation mark). Check the quotes, commas"),
            ("[\u{1B}]", "Found U+001B. Check"), ("{\n# note\n}", "Start a comment with //."),
        ]
        for (text, cause) in cases {
            assertContains(assertThrows(.invalidArgument) { try read(text, allowComments: true) }, cause)
        }
        assertContains(assertThrows(.invalidArgument) { try read("# note\n1") }, "Comments are not allowed")
    }

    func testErrorsNeverQuoteAValue() {
        let texts = [
            "hunter", #"{"hunter": }"#, #"["hunter"#, #"{"a": "hunter", "a": "hunter"}"#, "'hunter'",
            #"{"$base64": "hunter!"}"#,
            #"["hunter\q"]"#, "[7777777777777777777777]", "[7777e7777]",
        ]
        for text in texts {
            let message = assertThrows(.invalidArgument, text) { try read(text) }
            XCTAssertFalse(message.contains("hunter") || message.contains("7777"), message)
        }
    }

    func testOutputIsSortedAndKeepsTypes() {
        let value: Value = ["b": [1, 1.0, true, .null], "a": .bytes(Data([0, 255])), "c": .double(-.infinity)]
        XCTAssertEqual(value.description, #"{"a":{"$base64":"AP8="},"b":[1,1.0,true,null],"c":{"$double":"-inf"}}"#)
        let nested: Value = ["a": [1], "b": [:]]
        XCTAssertEqual(nested.json(indented: true), "{\n  \"a\": [\n    1\n  ],\n  \"b\": {}\n}")
    }

    func testOutputEscapesWhatATerminalWouldObey() {
        XCTAssertEqual(Value.string("\"\\\n\u{1B}\u{9B}\u{202E}").description, #""\"\\\n\u001b\u009b\u202e""#)
    }

    private func read(_ text: String, allowComments: Bool = false) throws -> Value {
        try JSONReader.read(Array(text.utf8), source: "Input", allowComments: allowComments)
    }
}
