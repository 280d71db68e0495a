import KineticsSystem
import XCTest

final class ByteSizeTests: XCTestCase {
    func testSizesReadAsPeopleWriteThem() {
        XCTAssertEqual(
            [0, 1023, 1024, 1536, 4 << 20, (3 << 29) + 1].map(\.byteSize),
            ["0 B", "1023 B", "1 KiB", "1.5 KiB", "4 MiB", "1.5 GiB"])
    }
}
