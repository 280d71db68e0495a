import AppKinetics
import KineticsSystem
import XCTest

/// Gives each test a world of its own, and removes every process and file of it afterwards.
class ProductTestCase: XCTestCase {
    private var current: World?

    var world: World {
        guard let current else { preconditionFailure("setUp makes the world.") }
        return current
    }

    /// The folder in which the world is made.
    var place: String { World.onDisk }

    override func setUp() async throws { current = try World(in: place) }

    override func tearDown() async throws { try await current.take()?.destroy() }

    func replaceWorld(with other: World) async throws {
        try await current?.destroy()
        current = other
    }

    /// Runs the command line, and expects it to fail with this error and to name this cause.
    func expectRefusal(
        _ words: String..., input: String = "", variables: [String: String?] = [:], is name: String,
        saying cause: String, status: Int32 = 1,
        file: StaticString = #filePath, line: UInt = #line
    ) throws {
        let ending = try world.attempt(["--json"] + words, input: input, variables: variables)
        XCTAssertEqual(ending.code, status, ending.errors, file: file, line: line)
        XCTAssertEqual(try ending.json["error"]?["name"], .string(name), ending.errors, file: file, line: line)
        assertContains(ending.errors, cause, file: file, line: line)
    }
}

func assertContains(_ text: String, _ part: String, file: StaticString = #filePath, line: UInt = #line) {
    XCTAssertTrue(text.contains(part), "\(part.quoted) is not in: \(text)", file: file, line: line)
}

/// XCTAssertEqual for values that must be awaited first.
func expect<Compared: Equatable>(
    _ actual: Compared, _ expected: Compared, file: StaticString = #filePath, line: UInt = #line
) {
    XCTAssertEqual(actual, expected, file: file, line: line)
}

func expectError(
    _ code: AppKineticsError.Code, delivered: Delivery? = nil, saying cause: String? = nil,
    file: StaticString = #filePath, line: UInt = #line,
    _ body: () async throws -> some Sendable
) async {
    do {
        _ = try await body()
        XCTFail("It succeeded instead of failing with \(code).", file: file, line: line)
    } catch let error as AppKineticsError {
        XCTAssertEqual(error.code, code, error.message, file: file, line: line)
        if let delivered { XCTAssertEqual(error.delivered, delivered, file: file, line: line) }
        if let cause { assertContains(error.message, cause, file: file, line: line) }
    } catch {
        XCTFail("It failed with \(error) instead of \(code).", file: file, line: line)
    }
}

/// A line of /proc/PID/status.
func statusLine(_ field: String, of pid: Int32) throws -> String {
    let text = String(decoding: try Files.read("/proc/\(pid)/status", limit: 1 << 16), as: UTF8.self)
    return try XCTUnwrap(text.fields(separatedBy: "\n").first { $0.hasPrefix(field + ":") })
}

/// The bytes in a line that counts kibibytes, such as "VmHWM".
func memory(_ field: String, of pid: Int32) throws -> Int {
    try XCTUnwrap(Int(statusLine(field, of: pid).filter(\.isNumber))) << 10
}

/// A sanitizer multiplies what a process holds, so under one the figure says nothing of the product.
let isSanitized: Bool = Environment["SANITIZER"] != nil

func assertPeak(_ bytes: Int, isUnder limit: Int, file: StaticString = #filePath, line: UInt = #line) {
    if !isSanitized { XCTAssertLessThan(bytes, limit, file: file, line: line) }
}
