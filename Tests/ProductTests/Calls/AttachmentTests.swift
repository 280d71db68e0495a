import AppKinetics
import KineticsProtocol
import KineticsSystem
import XCTest

final class AttachmentTests: CallingTestCase {
    func testFilesOfAnySizeAndNameTravelBothWays() async throws {
        let names = [
            "empty", "twin", "twin", " line\nbreak \\ $x ", String(repeating: "é", count: 127) + "x",
            String(native: [0xFF, 0x41]), "-rf", "\u{301}",
        ]
        let contents = [0, 1, 2, 65_535, 65_536, 65_537, 131_072, 300_000].map { Data(randomBytes($0)) }
        var files: [Attachment] = []
        for (name, data) in zip(names, contents) {
            files.append(try await app.files.attachment(named: name, contents: data))
        }
        expect(
            try await app.ask("read", attaching: files).params,
            .array(zip(names, contents).map { [.string($0), .bytes($1)] }))
        let returned = try await app.ask("echo", attaching: files).attachments
        XCTAssertEqual(returned.map(\.name), names)
        for (file, data) in zip(returned, contents) { expect(try await file.data(), data) }
    }

    func testKeptFileOutlivesTheOriginal() async throws {
        let data = Data(randomBytes(200_000))
        try await app.files.write(data, to: "drafts/plan.md")
        let snapshot = try await app.files.attachment(at: "/drafts/plan.md")
        try await app.files.write(Data(), to: "drafts/plan.md")
        try await app.ask("keep", attaching: [snapshot])
        try await app.files.remove("drafts")
        var streamed = Data()
        for try await block in try await app.ask("fetch", "plan.md").attachments[0].blocks { streamed += block }
        XCTAssertEqual(streamed, data)
    }

    func testMostAttachmentsPassRepeatedlyAndOneMoreIsRefused() async throws {
        let file = try await app.files.attachment(named: "a", contents: Data([1]))
        let most = Array(repeating: file, count: Limits.attachmentsPerMessage)
        for _ in 0..<5 { expect(try await app.ask("echo", attaching: most).attachments.count, most.count) }
        await expectError(.limitExceeded, delivered: .no, saying: "200") {
            try await app.ask("echo", attaching: most + [file])
        }
    }

    // Fault 17.
    func testAttachmentsAreCheckedBeforeAnythingIsSent() async throws {
        try world.shell("mkdir folder")
        await expectError(.fileNotFound, saying: "absent") { try await app.files.attachment(at: "absent") }
        await expectError(.invalidPath) { try await app.files.attachment(at: "../\(provider)/key") }
        await expectError(.invalidPath) { try await app.files.attachment(named: "../escape", contents: Data()) }
        try expectRefusal(
            "call", "--as", consumer, testService, "record", "--attach", "absent", is: "fileNotFound", saying: "absent")
        for path in ["folder", "/dev/zero"] {
            try expectRefusal(
                "call", "--as", consumer, testService, "record", "--attach", path, is: "invalidPath",
                saying: "not a regular file")
        }
        expect(try await app.ask("recorded").params, [])
    }

    // Fault 17.
    func testChangedOrShortenedFileEndsTheTransferWithAnError() async throws {
        func damaged(_ damage: (Descriptor) throws -> Void) async throws -> Attachment {
            try await app.files.write(Data(count: 3 << 16), to: "file")
            let attachment = try await app.files.attachment(at: "file")
            try damage(Files.open(attachment.file.descriptor.shortPath, O_RDWR))
            return attachment
        }
        let flipped = try await damaged { file in
            var byte: [UInt8] = [0]
            _ = try byte.withUnsafeMutableBytes { try file.read(into: $0, at: 100_000) }
            try [byte[0] ^ 1].withUnsafeBytes { try file.write($0, at: 100_000) }
        }
        await expectError(.damaged) { try await app.ask("read", attaching: [flipped]) }
        await expectError(.damaged) { try await app.files.read("file") }

        // Cut exactly at the end of a chunk, so that what is left looks like a whole file.
        let shortened = try await damaged { ftruncate($0.number, try $0.status().size - (1 << 16) - 16) }
        await expectError(.damaged, delivered: .no) { try await app.ask("read", attaching: [shortened]) }
        await expectError(.damaged) { try await app.files.read("file") }
    }

    func testConfinedAppNeverGetsTheStoredFile() async throws {
        try await app.files.write(Data("draft".utf8), to: "file")
        let stored = try await app.files.attachment(at: "file")
        func comesBackAsTheStoredFile() async throws -> Bool {
            let returned = try await app.ask("echo", attaching: [stored]).attachments[0]
            expect(try await returned.data(), Data("draft".utf8))
            return try returned.file.descriptor.status().isSameFile(as: stored.file.descriptor.status())
        }
        expect(try await comesBackAsTheStoredFile(), true)
        for confined in [provider, consumer] {
            try world.cli("app", "register", "--bundle-id", confined, "--confined")
            expect(try await comesBackAsTheStoredFile(), false)
            try world.cli("app", "register", "--bundle-id", confined, "--no-confined")
        }
    }

    // Fault 16.
    func testNoDescriptorIsLeftHoweverACallEnds() async throws {
        func counts() async throws -> [Int] {
            [try await world.status().descriptors, try await app.ask("descriptors").params.decode()]
        }
        let before = try await counts()
        let files = Array(repeating: try await app.files.attachment(named: "a", contents: Data([1])), count: 40)
        try await app.ask("echo", attaching: files)
        await expectError(.serviceNotFound) {
            try await app.call(provider, service: "com.example.other", method: "x", attachments: files)
        }
        let cancelled = try startWaitingCall(attaching: files)
        cancelled.cancel()
        await expectError(.timedOut) { try await app.ask("wait", 2, attaching: files, timeout: .milliseconds(200)) }
        let killed = try world.start([
            "appkinetics", "call", "--as", consumer, testService, "wait", "3", "--attach", world.write("plain", [1]),
        ])
        try process.awaitLine("started 3")
        try killed.finish(after: SIGKILL)
        try await eventually("the counts are back at \(before)") { try await zip(counts(), before).allSatisfy(<=) }
        XCTAssertEqual(try world.files(under: world.home.containers).filter { $0.contains("/staging/") }, [])
    }

    func testTwoGibibytesArriveIntactInBoundedMemory() async throws {
        let receiver = try world.addProvider("com.example.receiver")
        // Mostly holes, with noise at both ends and across the middle.
        let source = try Files.open(world.folder + "/large", O_WRONLY | O_CREAT)
        for offset in [0, (1 << 30) - 4096, (2 << 30) - 8192] {
            try randomBytes(8192).withUnsafeBytes { try source.write($0, at: offset) }
        }
        try world.shell(
            """
            command time -f %M -o put.peak appkinetics files --as \(provider) put large
            appkinetics call --as \(consumer) --to \(provider) \(testService) forward --timeout 0 \
                '{"to": "com.example.receiver", "method": "keep", "storedFile": "large"}'
            command time -f %M -o get.peak appkinetics files --as com.example.receiver get large | cmp - large
            """)
        let commands = try ["put.peak", "get.peak"].map {
            try XCTUnwrap(Int(String(decoding: world.read($0), as: UTF8.self).trimmed)) << 10
        }
        for peak in try await commands
            + [process.pid, receiver.pid, world.status().pid].map({ try memory("VmHWM", of: $0) })
        {
            assertPeak(peak, isUnder: 64 << 20)
        }
    }
}
