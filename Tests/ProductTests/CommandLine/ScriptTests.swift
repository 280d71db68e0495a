import KineticsSystem
import TestSupport
import XCTest

/// Scripts as people write them: the manual's own, and those whose first line is wrong.
final class ScriptTests: ProductTestCase {
    private let lineEndings: String = "has Windows line endings (CRLF)"
    private let noInterpreter: String = #"names the interpreter "/no/such/shell", which is missing"#

    override func setUp() async throws {
        try await super.setUp()
        try world.startBroker()
        try world.addApp(consumer)
    }

    func testHandlerThatCannotStartIsExplainedAndTheFixWorks() throws {
        try world.addApp(provider, "--provides", testService, "--", writeScript(""))
        let cases = [
            ("cat\n", "does not start with a #! line. Add one"), ("#! /no/such/shell -e\ncat\n", noInterpreter),
            ("#!/etc/passwd\n", "missing or not executable"), ("\u{FEFF}#!/bin/sh\ncat\n", "byte order mark"),
            ("#!/usr/bin/env sh\r\ncat\r\n", lineEndings), ("#!/bin/sh -e\r\ncat\r\n", lineEndings),
            ("#!/bin/sh\r\ncat\r\n", lineEndings),
        ]
        for (text, cause) in cases {
            try writeScript(text)
            assertContains(try call().errors, cause)
        }
        try world.shell(String(XCTUnwrap(call().errors.firstMatch(of: /Convert it with: (.*)/)).1))
        XCTAssertEqual(try call().output, "7\n")

        try writeScript("#!/bin/sh\necho 'out of ink' >&2; exit 127\n")
        XCTAssertEqual(try call("--json").json["error"]?["message"], "out of ink")
    }

    func testRegisteredProgramThatCannotStartIsExplained() throws {
        try world.addApp(provider, "--provides", testService, "--exec", writeScript(""))
        for (text, cause) in [("#!/bin/sh\r\n", lineEndings), ("#!/no/such/shell\n", noInterpreter)] {
            try writeScript(text)
            try expectRefusal("call", "--as", consumer, testService, "any", is: "launchFailed", saying: cause)
        }
    }

    func testAskpassThatCannotStartIsExplained() throws {
        try world.cli("policy", "set", "requirePassword", "true")
        try world.cli("lock")
        for (text, cause) in [("#!/usr/bin/env sh\r\n", lineEndings), ("#!/no/such/shell\n", noInterpreter)] {
            let ending = try world.attempt(["unlock"], variables: ["APPKINETICS_ASKPASS": writeScript(text)])
            assertContains(ending.errors, cause)
        }
    }

    func testCompressHandlerOfTheManualTakesAnyAttachmentsOrNone() throws {
        let manual = String(decoding: try world.read(Checkout.root + "/docs/guides/scripts.md"), as: UTF8.self)
        let handler = try XCTUnwrap(manual.firstMatch(of: /(?s)```sh\n(#!.*?)```/)).1
        try world.addApp(provider, "--provides", testService, "--", writeScript(String(handler)))
        XCTAssertEqual(try call().output, "null\n")

        try world.write("a b", "first ".utf8)
        try world.write(".hidden", "second".utf8)
        XCTAssertEqual(try call("--attach", "a b", "--attach", ".hidden", "--save", "out").status, .exited(0))
        XCTAssertEqual(try world.shell("gzip -dc 'out/a b.gz' out/.hidden.gz").output, "first second")
    }

    @discardableResult
    private func writeScript(_ text: String) throws -> String {
        try world.write("my script", text.utf8, mode: 0o700)
    }

    private func call(_ options: String...) throws -> RunningProcess.Ending {
        try world.attempt(["call", "--as", consumer, testService, "any", "7"] + options)
    }
}
