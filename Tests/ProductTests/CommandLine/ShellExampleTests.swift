import AppKinetics
import KineticsSystem
import TestSupport
import XCTest

/// The examples of streams, progress and topics, registered as their first lines say.
final class ShellExampleTests: ScriptAppTestCase {
    private func example(_ name: String) -> String { "\(Checkout.root)/examples/\(name)/\(name)" }

    func testLogIsFollowedAsItGrows() throws {
        let log = try world.write("log", "first\n".utf8)
        try world.cli("service", "add", example("follow-log") + ".json")
        try world.addApp(provider, "--provides", "com.example.log", "--", example("follow-log"), log)
        let caller = try world.start(["appkinetics", "call", "--as", consumer, "com.example.log", "follow", "--stream"])
        XCTAssertEqual(try caller.readLine(), #""first""#)
        try Files.open(log, O_WRONLY | O_APPEND).write("a \"quote\",\ta \\\n")
        XCTAssertEqual(try caller.readLine(), #""a \"quote\",\ta \\""#)
        try Files.open(log, O_WRONLY | O_APPEND).write(Array("caf".utf8) + [0xE9] + Array(" noir\n".utf8))
        XCTAssertEqual(try caller.readLine(), "\"caf\u{FFFD} noir\"")
        XCTAssertEqual(try caller.finish(after: SIGINT).status, .killed(signal: SIGINT))
    }

    func testConversionReportsItsProgress() async throws {
        try world.addApp(provider, "--provides", "com.example.convert", "--", example("convert"))
        let app = try await world.open(consumer)
        let file = try await app.files.attachment(named: "a b", contents: Data([0xE9]))
        let messages = Guarded<[String]>([])
        let reply = try await app.call(provider, service: "com.example.convert", method: "any", attachments: [file]) {
            progress in messages.withLock { $0.append(progress.message) }
        }
        XCTAssertEqual(reply.params, ["converted": 1])
        expect(try await reply.attachments.first?.data(), Data("é".utf8))
        XCTAssertEqual(messages.value.drop { $0 == "Converting a b" }, ["Done"])
    }

    func testJournalIsLaunchedAndKeepsTheEvent() async throws {
        let journal = "com.example.journal"
        try world.addApp(journal, "--subscribes", "com.example.note-saved", "--", example("journal"))
        try world.cli("publish", "--as", consumer, "com.example.note-saved", #"{"name": "plan.md"}"#)
        var path: String?
        try await eventually("the event is kept") {
            let entries = try world.cli("files", "--as", journal, "ls", "--json").json.array
            path = entries?.first { $0["folder"] == false }?["path"]?.string
            return path != nil
        }
        XCTAssertEqual(
            try world.cli("files", "--as", journal, "get", XCTUnwrap(path)).json,
            ["sender": .string(consumer), "missedBefore": 0, "params": ["name": "plan.md"]])
    }

    func testStreamingHandlerOfTheManualAlsoAnswersAPlainCall() throws {
        let manual = text(of: Checkout.root + "/docs/guides/scripts.md")
        try serve(String(XCTUnwrap(manual.firstMatch(of: /(?s)```sh\n#!.bin.sh\n(# Streams.*?)```/)).1))
        let output = try startShell("\(call) m; \(call) m --stream | head -2").finish().output
        XCTAssertEqual(output.fields(separatedBy: "\n").compactMap { Double($0) }.count, 3)
    }
}
