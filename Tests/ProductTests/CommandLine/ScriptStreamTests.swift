import AppKinetics
import KineticsProtocol
import KineticsSystem
import XCTest

/// `call --stream`, and the handlers that answer it.
final class ScriptStreamTests: ScriptAppTestCase {
    private func stream(_ method: String, _ options: String...) throws -> RunningProcess.Ending {
        try world.attempt(["call", "--as", consumer, testService, method, "--stream"] + options)
    }

    func testEachItemIsPrintedBeforeTheNextIsMade() throws {
        let gate = try makeGate("gate")
        try serve(#"echo 1; read -r _ <gate; printf '\n \r\n{"a": null}\r\nnull\n'; read -r _ <gate; printf '"last"'"#)
        let caller = try startShell("exec \(call) m --stream")
        XCTAssertEqual(try caller.readLine(), "1")
        try gate.write("\n")
        XCTAssertEqual(try [caller.readLine(), caller.readLine()], [#"{"a":null}"#, "null"])
        try gate.write("\n")
        let ending = try caller.finish()
        XCTAssertEqual([ending.output, ending.errors], ["\"last\"\n", ""])
        XCTAssertEqual(ending.code, 0)
    }

    func testManyItemsArriveWholeAndInOrderThoughAChildKeepsThePipe() throws {
        try serve("sleep 1000 & seq 50000")
        XCTAssertEqual(try world.shell("\(call) m --stream | cmp - <(seq 50000) && echo same").output, "same\n")
    }

    func testItemsThatAFilterStillHoldsWhenTheHandlerEndsArrive() throws {
        // The filter passes nothing on until the handler has exited.
        try serve("mkfifo pipe; tac <pipe & exec seq 50000 >pipe")
        XCTAssertEqual(try world.shell("\(call) m --stream | tac | cmp - <(seq 50000) && echo same").output, "same\n")
    }

    func testOnlyAStreamsHandlerIsToldToStream() throws {
        try serve(
            #"echo "\"${APPKINETICS_STREAM-no} ${APPKINETICS_TOPIC-no}\"""#,
            variables: ["APPKINETICS_STREAM": "1", "APPKINETICS_TOPIC": "a.b"])
        XCTAssertEqual(try world.shell("\(call) m; \(call) m --stream").output, "\"no no\"\n\"1 no\"\n")
    }

    func testErrorComesAfterTheItemsBeforeIt() throws {
        try serve(
            """
            seq 2
            case $APPKINETICS_METHOD in
                fail) printf '[3,'; echo "out of ink" >&2; exit 42 ;;
                die) printf 3; kill -KILL $$ ;;
                child) printf 3; exit 137 ;;
                prose) echo; echo "secret words"; echo 5; exec sleep 1000 ;;
                endless) exec cat /dev/zero ;;
                large) printf '"'; head -c 17M /dev/zero | tr '\\0' x; echo '"' ;;
            esac
            """)
        let cases = [
            ("fail", "serviceError", "out of ink"), ("die", "serviceError", "killed by signal 9"),
            ("child", "serviceError", "status 137"),
            ("prose", "general", "Line 4 of the handler's output: not valid JSON at column 1."),
            ("endless", "limitExceeded", "Line 3 "), ("large", "limitExceeded", "Line 3 "),
        ]
        for (method, name, cause) in cases {
            let ending = try stream(method, "--json")
            let lines = try ending.output.fields(separatedBy: "\n").map {
                try JSONReader.read(Array($0.utf8), source: "")
            }
            XCTAssertEqual(lines.map { $0["error"]?["name"] ?? $0 }, [1, 2, .string(name)], method)
            XCTAssertEqual(ending.code, 1)
            assertContains(ending.errors, cause)
            XCTAssertFalse(ending.errors.contains("secret"))
        }
    }

    func testPlainCallToAStreamingHandlerSuggestsTheOption() throws {
        try serve("[ $APPKINETICS_METHOD = lines ] && exec seq 3; printf '[\\n1\\n2\\n'")
        try expectRefusal("call", "--as", consumer, testService, "lines", is: "general", saying: "--stream")
        try expectRefusal("call", "--as", consumer, testService, "broken", is: "general", saying: "not valid JSON")
        try expectRefusal(
            "call", "--as", consumer, testService, "lines", "--stream", "--no-reply", is: "invalidArgument",
            saying: "nothing to --stream", status: 2)
    }

    func testOutboxGoesWithTheFinalReply() throws {
        try serve(#"echo 1; cp "$APPKINETICS_INBOX/stdin" "$APPKINETICS_OUTBOX/copy""#)
        XCTAssertEqual(
            try world.shell("echo text | \(call) m --stream --attach - --save out --list-saved").output,
            """
            {"files":[],"params":1}
            {"files":[{"name":"copy","path":"out/copy"}],"params":null}

            """)
        XCTAssertEqual(text(of: "out/copy"), "text\n")
    }

    func testItemsFilesAreSavedAndAFinalReplyIsPrinted() async throws {
        try world.addApp(provider, "--provides", testService)
        let app = try await world.open(provider)
        try await app.provide(testService) { request in
            for page in ["one", "two"] {
                let file = try await app.files.attachment(named: "page", contents: Data(page.utf8))
                try await request.yield(.string(page), attachments: [file])
            }
            return Reply(params: 2)
        }
        XCTAssertEqual(try stream("m", "--save", "out").output, "\"one\"\n\"two\"\n2\n")
        XCTAssertEqual([text(of: "out/page"), text(of: "out/page (2)")], ["one", "two"])
        XCTAssertEqual(
            try stream("m").errors, "appkinetics: The reply has a file. To keep such files, add: --save DIR\n")
    }

    func testReaderThatLeavesEndsTheHandlerQuietlyEvenWhileNoItemComes() throws {
        try serve(
            "exec 5>$APPKINETICS_METHOD; echo >&5; [ $APPKINETICS_METHOD = busy ] && exec yes 1; echo 1; sleep 1000")
        for method in ["idle", "busy"] {
            let life = try makeListener(method)
            let ending = try startShell("\(call) \(method) --stream | head -1; echo ${PIPESTATUS[0]}").finish()
            XCTAssertEqual([ending.output, ending.errors], ["1\n1\n", ""])
            XCTAssertNotNil(try life.read(upTo: "\n"))
            XCTAssertNil(try life.read(upTo: "\n"))
        }
    }

    func testUnreadOutputHoldsTheHandlerBackAndASignalStillEndsBoth() async throws {
        let life = try makeListener("life")
        let server = try serve(
            #"[ $APPKINETICS_METHOD = echo ] && exec cat; exec 5>life; echo $$ >&5; exec yes "$(cat)""#)
        let caller = try startShell("exec \(call) flood '\"\(String(repeating: "x", count: 1000))\"' --stream")
        let handler = try XCTUnwrap(life.read(upTo: "\n").flatMap { Int32($0.trimmed) })
        try await awaitBlockedWrite(of: caller.pid)
        try await awaitBlockedWrite(of: handler)
        XCTAssertEqual(try world.shell("\(call) echo 7").output, "7\n")
        for pid in [server.pid, caller.pid] { assertPeak(try memory("VmHWM", of: pid), isUnder: 96 << 20) }

        // Nothing reads the output until the handler has gone.
        caller.signal(SIGINT)
        XCTAssertNil(try life.read(upTo: "\n"))
        try LineReader.awaitReadable([caller.child.handle], what: "the end of the caller")
        XCTAssertEqual(try caller.finish().status, .killed(signal: SIGINT))
    }

    func testTimeoutEndsAStream() throws {
        try serve("sleep 1000")
        try expectRefusal(
            "call", "--as", consumer, testService, "m", "--stream", "--timeout", "0.5", is: "timedOut",
            saying: "--timeout")
    }

    func testOpenStreamsLeaveRoomForCalls() async throws {
        try serve("[ $APPKINETICS_METHOD = echo ] && exec cat; echo >>started; exec sleep 1000")
        let app = try await world.open(consumer)
        var streams: [ReplyStream] = []
        for _ in 0..<Limits.handlerSlots {
            streams.append(try await app.stream(provider, service: testService, method: "hang"))
        }
        let share = Limits.streamHandlerSlots / 2
        try await eventually("the share is taken") { text(of: "started").count == share }
        expect(try await app.ask("echo", 7).params, 7)
        try await eventually("the caller is named") { try world.cli("status").output.contains("has filled its share") }
        XCTAssertEqual(text(of: "started").count, share)
        streams.removeFirst()
        try await eventually("the next stream starts") { text(of: "started").count == share + 1 }
        withExtendedLifetime(streams) {}
    }

    func testUnreadStreamKeepsNoRoomFromALargeReply() async throws {
        // The stream's line never ends, so it keeps the whole pool and its caller's pass.
        try serve(
            """
            head -c 34M /dev/zero | tr '\\0' ' '
            [ $APPKINETICS_METHOD = hold ] && touch held && exec sleep 1000
            echo 1
            """)
        let holder = try startShell("exec \(call) hold --stream")
        try await eventually("the stream holds its line") { Files.exists(world.folder + "/held") }
        XCTAssertEqual(try world.shell("\(call) m --timeout \(patience.components.seconds)").output, "1\n")
        _ = try holder.finish(after: SIGTERM)
    }

    func testIdleStreamKeepsNoRoomThatItsLongItemTook() async throws {
        // White space makes the line long enough to need a pass, of which a caller gets one.
        try serve("head -c 34M /dev/zero | tr '\\0' ' '; echo 1; exec sleep 1000")
        for _ in 0..<2 { XCTAssertEqual(try startShell("exec \(call) m --stream").readLine(), "1") }
    }
}
