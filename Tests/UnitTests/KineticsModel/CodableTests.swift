import KineticsModel
import XCTest

final class CodableTests: XCTestCase {
    private enum Priority: String, Codable { case low, high }
    private enum Shape: Codable, Equatable { case circle(radius: Double) }

    private struct Person: Codable, Equatable {
        var name: String
        var age: UInt8?
    }

    private struct Letter: Codable, Equatable {
        var to: [Person] = [Person(name: "Ana", age: 30), Person(name: "Bo")]
        var marks: [Int?] = [1, nil]
        var seal: Data = Data([1, 2])
        var sent: Date = Date(timeIntervalSince1970: 86400.5)
        var priority: Priority = .high
        var shape: Shape = .circle(radius: 2)
        var extra: Value = [1, 1.0, true]
    }

    private let letter: [String: Value] = [
        "to": [["name": "Ana", "age": 30], ["name": "Bo"]], "marks": [1, .null], "seal": .bytes(Data([1, 2])),
        "sent": "1970-01-02T00:00:00.500Z", "priority": "high", "shape": ["circle": ["radius": 2.0]],
        "extra": [1, 1.0, true],
    ]

    func testNestedTypesConvertBothWays() throws {
        XCTAssertEqual(try Value(encoding: Letter()), .dictionary(letter))
        XCTAssertEqual(try Value.dictionary(letter).decode(Letter.self), Letter())
    }

    func testOptionalsKeepTheirWrappedTypesForm() throws {
        XCTAssertEqual(try Value(encoding: Data?.some(Data([1]))), .bytes(Data([1])))
        XCTAssertEqual(try Value(encoding: Data?.none), .null)
        XCTAssertNil(try Value.null.decode(Data?.self))
    }

    func testOnlyIntegersWidenToDoubles() throws {
        XCTAssertEqual(try Value.integer(2).decode(Double.self), 2)
        assertThrows(.invalidParams) { try Value.double(2).decode(Int.self) }
        assertThrows(.invalidParams) { try Value.integer(1).decode(Bool.self) }
    }

    func testValueOfTheRightTypeIsNotBlamedForItsType() {
        XCTAssertEqual(
            assertThrows(.invalidParams) { try Value.string("2031-05-06").decode(Date.self) },
            "The value must be an ISO 8601 date with a time and a zone, such as 2030-01-31T09:00:00Z.")
        XCTAssertEqual(
            assertThrows(.invalidParams) { try Value.integer(256).decode(UInt8.self) },
            "The value must be an integer that fits UInt8.")
        assertContains(assertThrows(.invalidParams) { try Value.integer(1).decode(Date.self) }, "but is an integer")
    }

    func testErrorsNameTheFieldAndNotItsContent() {
        let changes: [(key: String, value: Value?, field: String)] = [
            ("to", [["name": "Ana"], ["age": 1]], "to[1].name"), ("to", [["name": "Ana", "age": 256]], "to[0].age"),
            ("seal", "hunter", "seal"), ("sent", "hunter", "sent"), ("priority", "hunter", "priority"),
            ("marks", nil, "marks"),
        ]
        for change in changes {
            var changed = letter
            changed[change.key] = change.value
            let message = assertThrows(.invalidParams) { try Value.dictionary(changed).decode(Letter.self) }
            assertContains(message, "\"\(change.field)\"")
            XCTAssertFalse(message.contains("hunter"), message)
        }
        assertContains(assertThrows(.invalidParams) { try Value(encoding: ["sizes": [UInt64.max]]) }, "sizes[0]")
    }
}
