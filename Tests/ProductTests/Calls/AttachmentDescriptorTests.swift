import AppKinetics
import KineticsSystem
import XCTest

final class AttachmentDescriptorTests: CallingTestCase {
    func testPipeInPlaceOfAFileFailsOneCallWithItsCause() async throws {
        let attachment = try await app.files.attachment(named: "a", contents: Data([1]))
        // The library makes no such attachment, so this stands for a client that was written by hand.
        let pipe = try Descriptor.pipe()
        try systemCall("swap the file") { dup2(pipe.reader.number, attachment.file.descriptor.number) }
        await expectError(.invalidParams, saying: "not a regular file") {
            try await app.ask("echo", attaching: [attachment])
        }
        let sound = try await app.files.attachment(named: "b", contents: Data([2]))
        expect(try await app.ask("echo", attaching: [sound]).attachments.first?.data(), Data([2]))
    }
}
