import KineticsModel
import KineticsSystem
import XCTest

final class HandlerTests: ProductTestCase {
    private func serve(_ script: String) throws -> RunningProcess {
        try world.startBroker()
        try world.addApp(consumer)
        try world.addApp(provider, "--provides", testService)
        return try world.start(["appkinetics", "serve", "--as", provider, "--", world.script("handler", script)])
            .awaitLine("ready")
    }

    private func plainFiles() throws -> [String] {
        (try? world.files(under: world.home.volatileFolder() + "/work")) ?? []
    }

    func testJSONKeepsItsTypesThroughAHandler() throws {
        _ = try serve("cat")
        let text = #"{"big":9007199254740993,"bytes":{"$base64":"AP8="},"one":1,"real":1.0,"text":"$(x) \u001b"}"#
        XCTAssertEqual(try world.cli("call", "--as", consumer, testService, "m", "-", input: text).output, text + "\n")
        XCTAssertEqual(try world.cli("call", "--as", consumer, testService, "m", "-5").output, "-5\n")
        XCTAssertEqual(try world.cli("call", "--as", consumer, testService, "m").output, "null\n")
    }

    func testHandlerLearnsOfTheRequestAndItsFoldersAreInMemory() throws {
        _ = try serve(
            #"echo "[\"$APPKINETICS_SENDER $APPKINETICS_SERVICE $APPKINETICS_VERSION $APPKINETICS_METHOD\", ${#APPKINETICS_REQUEST_ID}, \"$(stat -f -c %T "$APPKINETICS_INBOX")\"]""#
        )
        XCTAssertEqual(
            try world.cli("call", "--as", consumer, testService, "say;it").json,
            [.string("\(consumer) \(testService) 1.0.0.0 say;it"), 34, "tmpfs"])
    }

    func testFailureBecomesAServiceError() throws {
        _ = try serve(#"[ $APPKINETICS_METHOD = prose ] && echo "not JSON" && exit; echo "out of ink" >&2; exit 42"#)
        let ending = try world.attempt(["call", "--as", consumer, testService, "print", "--json"])
        XCTAssertEqual(ending.code, 1)
        XCTAssertEqual(
            try ending.json["error"],
            [
                "domain": .string(testService), "code": 42, "name": "serviceError", "message": "out of ink",
                "delivered": "yes",
            ])
        try expectRefusal("call", "--as", consumer, testService, "prose", is: "general", saying: "handler's output")
    }

    func testFilesKeepTheirNamesAndNoneOverwritesAnother() throws {
        _ = try serve(#"cp -R "$APPKINETICS_INBOX/." "$APPKINETICS_OUTBOX""#)
        let odd = String(native: Array(repeating: 0xE9, count: 255))
        for (name, contents) in ["one/a.txt": "1", "two/a.txt": "2", "out/a.txt": "old", "empty": "", odd: "odd"] {
            try world.write(name, contents.utf8)
        }
        try world.cli(
            "call", "--as", consumer, testService, "m", "--attach", "one/a.txt", "--attach", "two/a.txt", "--attach",
            "empty", "--attach", odd, "--save", "out")
        let saved = try Dictionary(
            uniqueKeysWithValues: Files.list(world.folder + "/out").map {
                ($0, String(decoding: try world.read("out/" + $0), as: UTF8.self))
            })
        XCTAssertEqual(saved, ["a.txt": "old", "a (2).txt": "2", "a (3).txt": "1", "empty": "", odd: "odd"])
        XCTAssertEqual(try plainFiles(), [])
    }

    func testScriptCanLearnWhereEachFileWasSaved() throws {
        _ = try serve(#"echo new >"$APPKINETICS_OUTBOX/a.txt"; echo 5"#)
        try world.write("out/a.txt", "old".utf8)
        XCTAssertEqual(
            try world.cli("call", "--as", consumer, testService, "m", "--save", "out", "--list-saved").json,
            ["params": 5, "files": [["name": "a.txt", "path": "out/a (2).txt"]]])
        XCTAssertEqual(try world.read("out/a (2).txt"), Array("new\n".utf8))
        let plain = try world.cli("call", "--as", consumer, testService, "m", "--save", "out")
        XCTAssertEqual([plain.output, plain.errors], ["5\n", ""])
    }

    func testOnlyFilesAndLinksToFilesLeaveTheOutbox() throws {
        try world.write("elsewhere", "linked".utf8)
        let server = try serve(
            """
            cd "$APPKINETICS_OUTBOX"; echo 1
            [ $APPKINETICS_METHOD = dangle ] && exec ln -s absent broken
            [ $APPKINETICS_METHOD = tidy ] && exec rmdir "$PWD"
            mkdir $(seq 300); echo scratch >1/inner; mkfifo pipe; ln -s 1 folder
            echo plain >file; ln -s \(world.folder)/elsewhere link
            """)
        try world.cli("call", "--as", consumer, testService, "m", "--save", "out")
        XCTAssertEqual(try Files.list(world.folder + "/out"), ["file", "link"])
        XCTAssertEqual(try world.read("out/link"), Array("linked".utf8))
        assertContains(server.errorsSoFar, "is not sent")
        XCTAssertEqual(try world.cli("call", "--as", consumer, testService, "tidy").output, "1\n")
        try expectRefusal("call", "--as", consumer, testService, "dangle", is: "fileNotFound", saying: "\"broken\"")
        XCTAssertEqual(try plainFiles(), [])
    }

    func testHandlersRunSideBySideAndOutliveASender() throws {
        try world.shell("mkfifo meeting")
        _ = try serve(#"if [ $APPKINETICS_METHOD = give ]; then cat >meeting; else cat meeting; fi"#)
        try world.cli("call", "--as", consumer, testService, "give", "8", "--no-reply")
        XCTAssertEqual(try world.cli("call", "--as", consumer, testService, "take").output, "8\n")
    }

    func testCancellationEndsTheHandlersWholeGroupAndRemovesItsFiles() async throws {
        try world.shell("mkfifo life")
        _ = try serve("trap '' TERM; (echo started; exec sleep 1000) >life & wait")
        let life = LineReader(try Files.open(world.folder + "/life", O_RDONLY | O_NONBLOCK))
        let caller = try world.start([
            "appkinetics", "call", "--as", consumer, testService, "m", "--attach", world.write("file", [1]),
        ])
        XCTAssertNotNil(try life.read(upTo: "started\n"))
        XCTAssertEqual(try plainFiles().count, 1)
        XCTAssertEqual(try caller.finish(after: SIGINT).status, .killed(signal: SIGINT))
        // The pipe ends when the handler's child, which holds it, has died.
        XCTAssertNil(try life.read(upTo: "\n"))
        try await eventually("the inbox is gone") { try plainFiles().isEmpty }
    }

    // Fault 16.
    func testKilledServerLeavesNoPlainFile() async throws {
        let server = try serve("kill -KILL $PPID")
        try expectRefusal(
            "call", "--as", consumer, testService, "m", "--attach", world.write("file", [1]), is: "providerExited",
            saying: provider)
        XCTAssertEqual(try server.finish().status, .killed(signal: SIGKILL))
        try await eventually("the inbox is gone") { try plainFiles().isEmpty }
    }
}
