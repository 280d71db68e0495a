import KineticsProtocol
import KineticsSystem
import XCTest

final class PipeAttachmentTests: ScriptAppTestCase {
    private let returnFiles: String = #"echo >>calls; cp -R "$APPKINETICS_INBOX/." "$APPKINETICS_OUTBOX""#

    private func savedFiles() throws -> [String: String] {
        try Dictionary(uniqueKeysWithValues: Files.list(world.folder + "/out").map { ($0, text(of: "out/" + $0)) })
    }

    func testEachKindOfPipeArrivesUnderItsName() throws {
        try serve(returnFiles)
        try world.shell(
            """
            mkfifo fifo finished; printf file >file
            printf late >fifo &
            printf input | \(call) m --attach file --attach-name renamed --attach - --attach fifo \
                --attach <(printf substituted) --attach <(printf named) --attach-name 'a b' --save out
            printf early >finished & exec 5<finished; wait
            \(call) m --attach /dev/stdin --save out <&5
            \(call) m --attach - --attach-name empty --save out </dev/null
            \(call) m --attach - --attach-name redirected --save out <file
            """)
        XCTAssertEqual(
            try savedFiles(),
            [
                "renamed": "file", "stdin": "input", "fifo": "late", "pipe": "substituted", "a b": "named",
                "stdin (2)": "early", "empty": "", "redirected": "file",
            ])
    }

    func testOneWriterCanFeedTwoPipes() throws {
        try serve(#"cat "$APPKINETICS_INBOX"/* | wc -c"#)
        let script = "mkfifo copy; head -c 1M /dev/zero | tee copy | \(call) m --attach copy --attach -"
        XCTAssertEqual(try world.shell(script).output, "\(2 << 20)\n")
    }

    func testOneWriterCanFeedTheMostPipesAndOneMoreIsRefused() throws {
        try serve(#"cat "$APPKINETICS_INBOX"/* | wc -c"#)
        let names = (1..<Limits.pipesPerCall).map { "copy\($0)" }
        let list = names.joined(separator: " ")
        let command = "\(call) m --attach - " + names.map { "--attach \($0)" }.joined(separator: " ")
        let script = "mkfifo more \(list); head -c 1M /dev/zero | tee \(list) | \(command)"
        XCTAssertEqual(try world.shell(script).output, "\(Limits.pipesPerCall << 20)\n")
        assertContains(try startShell("echo | \(command) --attach more").finish().errors, "pipes at most")
    }

    func testLargePipeIsNeitherHeldInMemoryNorStoredPlain() throws {
        try serve(#"wc -c <"$APPKINETICS_INBOX/stdin""#)
        let gate = try makeGate("gate")
        let written = try makeListener("written")
        let caller = try startShell(
            "exec \(call) m --attach - < <(yes secret | head -c 128M; echo >written; read -r _ <gate)")
        XCTAssertNotNil(try written.read(upTo: "\n"))
        assertPeak(try memory("VmHWM", of: caller.pid), isUnder: 96 << 20)
        let open = try Files.list("/proc/\(caller.pid)/fd").map { "/proc/\(caller.pid)/fd/\($0)" }
        let staged = try XCTUnwrap(open.first { try Files.status($0)?.size ?? 0 > 64 << 20 })
        XCTAssertEqual(try world.shell("head -c 1M \(staged) | grep -c secret || true").output, "0\n")
        try gate.write("\n")
        XCTAssertEqual(try caller.finish().output, "\(128 << 20)\n")
    }

    func testPipeCannotBeReadTwiceAndNamesAreChecked() throws {
        try world.shell("mkfifo fifo; touch file")
        let cases = [
            ("- --attach -", "twice"), ("--attach - --attach -", "twice"), ("- --attach /dev/stdin", "twice"),
            ("--attach fifo --attach ./fifo", "twice"), ("--attach-name a --attach file", "after the --attach"),
            ("--attach file --attach-name a --attach-name b", "after the --attach"),
            ("--attach - --attach-name a/b", "not a file name"),
        ]
        for (options, cause) in cases {
            let ending = try startShell("echo 1 | \(call) m \(options)").finish()
            XCTAssertEqual(ending.code, 2, options)
            assertContains(ending.errors, cause)
        }
    }

    func testWhatCannotBeReadToAnEndIsRefusedWithAFix() throws {
        let cases = [
            (".", "tar -c"), ("- <.", "tar -c"), ("/dev/zero", "head -c"), ("- </dev/zero", "head -c"),
            ("- <&-", "Standard input is closed"), (">(cat)", "writing end"),
        ]
        for (source, fix) in cases {
            let ending = try startShell("\(call) m --attach \(source)").finish()
            XCTAssertEqual(ending.code, 1, source)
            assertContains(ending.errors, fix)
        }
    }

    func testInputThatIsCutShortIsNeverSent() throws {
        try serve(returnFiles)
        for _ in 0..<5 {
            // The pipe holds less than this, so the command is reading by the time that the line comes.
            let caller = try startShell(
                "exec 5>&1; exec \(call) m --attach - < <(head -c 1M /dev/zero; echo read >&5; exec sleep 1000)")
            try caller.awaitLine("read")
            kill(-caller.pid, SIGINT)
            XCTAssertEqual(try caller.finish().status, .killed(signal: SIGINT))
        }
        try world.shell("\(call) m")
        XCTAssertEqual(text(of: "calls"), "\n")
    }

    func testTimeoutEndsTheWaitForASilentPipe() throws {
        try serve(returnFiles)
        try world.shell("mkfifo unopened")
        for source in ["unopened", "<(echo part; exec sleep 1000)"] {
            let error = try startShell("exec \(call) m --json --timeout 0.5 --attach \(source)").finish().json["error"]
            XCTAssertEqual([error?["name"], error?["delivered"]], ["timedOut", "no"])
        }
        XCTAssertEqual(text(of: "calls"), "")
    }
}
