import KineticsModel
import KineticsSystem
import XCTest

/// Fails unless `body` throws this code. Returns the message.
@discardableResult
func assertThrows<Result>(
    _ code: AppKineticsError.Code, _ note: String = "", file: StaticString = #filePath, line: UInt = #line,
    _ body: () throws -> Result
) -> String {
    do {
        _ = try body()
        XCTFail("Expected \(code), but nothing was thrown. \(note)", file: file, line: line)
        return ""
    } catch {
        XCTAssertEqual((error as? AppKineticsError)?.code, code, "\(error) \(note)", file: file, line: line)
        return "\(error)"
    }
}

func assertContains(_ text: String, _ part: String, file: StaticString = #filePath, line: UInt = #line) {
    XCTAssertTrue(text.contains(part), "\(text) lacks \(part)", file: file, line: line)
}

func unhex(_ text: String) throws -> [UInt8] { try XCTUnwrap([UInt8](hex: text)) }

extension [UInt8] {
    func flippingBit(at index: Int) -> [UInt8] {
        var changed = self
        changed[index] ^= 1
        return changed
    }
}

extension XCTestCase {
    /// A folder that is removed when the test ends.
    func makeScratchFolder() throws -> String {
        let folder = try Files.makeTemporaryFolder(prefix: "appkinetics-unit-")
        addTeardownBlock { try Files.remove(folder) }
        return folder
    }
}
