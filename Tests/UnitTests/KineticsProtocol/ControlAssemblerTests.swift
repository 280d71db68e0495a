import KineticsProtocol
import XCTest

final class ControlAssemblerTests: XCTestCase {
    func testNullIsNoMessage() {
        var assembler = ControlAssembler()
        assertThrows(.invalidParams) {
            try Frame.make(.control, payload: [0xF6]).withUnsafeBytes { try assembler.add(Frame($0), limit: 100) }
        }
    }
}
