import AppKinetics
import AppKineticsTesting
import KineticsSystem
import XCTest

final class AttachmentBlockTests: XCTestCase {
    func testBlocksThatAreReadAheadComeWholeAndInOrder() async throws {
        try await TestBroker.run { broker in
            let files = try await broker.app("com.example.reader").files
            for size in [0, 2 << 20, (5 << 20) + 7] {
                let contents = Data(randomBytes(size))
                var streamed = Data()
                for try await block in try await files.attachment(named: "a", contents: contents).blocks {
                    streamed += block
                }
                XCTAssertTrue(streamed == contents, "\(size) bytes")
            }
        }
    }
}
