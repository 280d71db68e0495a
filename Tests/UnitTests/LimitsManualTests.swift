import KineticsSystem
import TestSupport
import XCTest

final class LimitsManualTests: XCTestCase {
    private func text(_ path: String) throws -> String {
        String(decoding: try Files.read("\(Checkout.root)/\(path)", limit: 1 << 20), as: UTF8.self)
    }

    /// Bytes, a count or microseconds, from either the source's spelling or the manual's.
    private func amount(_ spelling: Substring) throws -> Int {
        let numbers = spelling.filter { $0 != "_" && $0 != "," }.matches(of: /\d+/).compactMap { Int($0.output) }
        let base = spelling.contains("<<") ? numbers[0] << numbers[1] : numbers.reduce(1, *)
        let units: [String: Int] = [
            "KiB": 1 << 10, "MiB": 1 << 20, " s": 1_000_000, ".seconds": 1_000_000, " ms": 1000, ".milliseconds": 1000,
        ]
        return base * (units.first { spelling.contains($0.key) }?.value ?? 1)
    }

    func testManualGivesEveryLimitAsTheCodeHasIt() throws {
        let declared = try text("Sources/KineticsProtocol/Limits.swift").matches(of: /static let (\w+): \w+ = (.+)/).map
        {
            (String($0.1), try amount($0.2))
        }
        let documented = try text("docs/reference/limits.md").matches(of: /\n\| `(\w+)` \| ([^|]+) \|/).map {
            (String($0.1), try amount($0.2))
        }
        XCTAssertEqual(Dictionary(uniqueKeysWithValues: documented), Dictionary(uniqueKeysWithValues: declared))
        XCTAssertTrue(declared.contains { $0 == ("parameterBytes", 16 << 20) })
    }
}
