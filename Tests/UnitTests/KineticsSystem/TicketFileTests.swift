import CLinux
import KineticsSystem
import XCTest

final class TicketFileTests: XCTestCase {
    func testClaimedTicketIsKeptFromChildrenAndCannotBeChanged() throws {
        let file = try TicketFile.make(holding: [1, 2, 3])
        XCTAssertEqual(fcntl(file.number, F_SETFD, 0), 0)
        XCTAssertEqual(TicketFile.claim(file.number), [1, 2, 3])
        XCTAssertEqual(fcntl(file.number, F_GETFD), FD_CLOEXEC)
        XCTAssertThrowsError(try file.write([4]))
    }

    func testOtherDescriptorIsLeftAsItIs() throws {
        let text = Array("Some other program's contents".utf8)
        let pipe = try Descriptor.pipe()
        try pipe.writer.write(text)
        let sealed = Descriptor(ak_sealed_memfd("other", text, text.count), name: "a sealed file")
        XCTAssertEqual(lseek(sealed.number, 0, SEEK_SET), 0)
        for descriptor in [pipe.reader, try .inMemory(text), sealed] {
            XCTAssertEqual(fcntl(descriptor.number, F_SETFD, 0), 0)
            XCTAssertNil(TicketFile.claim(descriptor.number))
            XCTAssertEqual(fcntl(descriptor.number, F_GETFD), 0)
            var buffer = [UInt8](repeating: 0, count: text.count)
            _ = try buffer.withUnsafeMutableBytes(descriptor.readSome)
            XCTAssertEqual(buffer, text)
        }
        XCTAssertNil(TicketFile.claim(-1))
    }
}
