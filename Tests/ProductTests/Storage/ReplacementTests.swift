import AppKinetics
import KineticsContainer
import KineticsSystem
import XCTest

/// An operation that is interrupted, or that fails, leaves what was there.
final class ReplacementTests: PasswordTestCase {
    func testCtrlCThatAlsoEndsThePipelineKeepsTheOldFile() throws {
        let (put, stepper) = try world.startStepping(["files", "--as", consumer, "put", "-", "note"], input: "part")
        // The input has ended before the signal is noticed, as when Ctrl-C reaches the writer first.
        XCTAssertTrue(try stepper.advance(until: put, to: \.isSync))
        put.signal(SIGINT)
        try stepper.release()
        XCTAssertEqual(try put.finish().status, .killed(signal: SIGINT))
        try assertNoteOpens()
    }

    func testCtrlCWhileThePipeIsSilentKeepsTheOldFile() throws {
        var command = world.command(["appkinetics", "files", "--as", consumer, "put", "-", "note"])
        let pipe = try Descriptor.pipe()
        command.input = pipe.reader
        let put = try RunningProcess(command)
        // It is more than the pipe holds, so the command is reading when this returns.
        try pipe.writer.write(randomBytes(200_000))
        XCTAssertEqual(try withExtendedLifetime(pipe) { try put.finish(after: SIGINT).status }, .killed(signal: SIGINT))
        try assertNoteOpens()
    }

    func testClosedInputIsNotAnEmptyFile() throws {
        let ending = try world.start(["sh", "-c", "appkinetics files --as \(consumer) put - note <&-"]).finish()
        XCTAssertEqual(ending.code, 1)
        assertContains(ending.errors, "Standard input is closed")
        try assertNoteOpens()
    }

    func testRecoveryCodeThatWasNotShownVoidsNone() throws {
        let code = try world.cli("recovery-code", "create").output
        for redirection in [">/dev/full", ">&-"] {
            let ending = try world.start(["sh", "-c", "appkinetics recovery-code create " + redirection]).finish()
            XCTAssertEqual(ending.code, 1)
            assertContains(ending.errors, "An earlier recovery code still works")
        }
        assertContains(try world.attempt(["doctor"]).output, "Making a recovery code was interrupted")
        try world.cli("recover", input: code)
        // One that was shown does void it.
        try world.cli("recovery-code", "create")
        try expectRefusal("recover", input: code, is: "invalidRecoveryCode", saying: "only the latest")
        XCTAssertFalse(try world.attempt(["doctor"]).output.contains("interrupted"))
    }

    func testChangedAttachmentReplacesNothing() async throws {
        let files = try await world.open(consumer).files
        let attachment = try await files.attachment(named: "a", contents: Data(randomBytes(200_000)))
        try randomBytes(8).withUnsafeBytes { try attachment.file.descriptor.write($0, at: 150_000) }
        await expectError(.damaged) { try await files.keep(attachment, at: "note") }
        try assertNoteOpens()
    }

    func testKillWhileWritingOutLeavesNothing() throws {
        try world.cli("files", "--as", consumer, "put", world.write("large", randomBytes(1 << 20)))
        try Files.makeFolder(world.folder + "/out")
        try world.cli("backup", "out/earlier")
        let earlier = try world.read("out/earlier")
        let get = ["files", "--as", consumer, "get", "large"]
        for words in [
            get + ["out/new"], get + ["out/earlier", "--force"], ["backup", "out/new"], ["backup", "out/earlier"],
        ] {
            let (process, stepper) = try world.startStepping(words)
            let isWriting = try stepper.advance(until: process) { call in
                try call.name == "write" && Files.readLink(call.file).contains("/out/")
                    && Files.status(call.file)?.size ?? 0 > 0
            }
            XCTAssertTrue(isWriting, "\(words)")
            try process.finish(after: SIGKILL)
            try stepper.release()
            XCTAssertEqual(try Files.list(world.folder + "/out"), ["earlier"], "\(words)")
            XCTAssertTrue(try world.read("out/earlier") == earlier)
        }
    }

    func testWhatAKillLeavesBetweenLinkAndRenameGoesWithTheNextReplacement() throws {
        let words = ["files", "--as", consumer, "get", "note", try world.write("out/file", "old".utf8), "--force"]
        let (process, stepper) = try world.startStepping(words)
        XCTAssertTrue(try stepper.advance(until: process) { $0.name.hasPrefix("rename") })
        try process.finish(after: SIGKILL)
        try stepper.release()
        XCTAssertEqual(try world.read("out/file"), Array("old".utf8))
        _ = try World.succeeded(world.attempt(words), words)
        XCTAssertEqual(try Files.list(world.folder + "/out"), ["file"])
    }

    func testCopyOfAFolderThatFailsLeavesNoPart() async throws {
        let files = try await world.open(consumer).files
        try await files.write(Data("sound".utf8), to: "folder/a")
        try await files.write(Data(randomBytes(100_000)), to: "folder/b")
        let damaged = try await files.attachment(at: "folder/b").file.descriptor
        try Files.open(damaged.shortPath, O_WRONLY).write([UInt8](repeating: 0, count: 100))
        await expectError(.damaged) { try await files.copy("folder", to: "copy") }
        expect(try await files.list().map(\.name), ["folder", "note"])
    }
}
