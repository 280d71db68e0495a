import KineticsSystem
import TestSupport
import XCTest

final class InterpreterTests: XCTestCase {
    private func script(in line: String) -> String? {
        let words = line.fields(separatedBy: " ")
        let arguments = Array(words.dropFirst())
        return (Interpreter(at: words[0]) ?? .unknown).indexOfScript(in: arguments).map { arguments[$0] }
    }

    func testScriptIsFoundAfterEachInterpretersOptions() {
        let lines = [
            "/usr/bin/python3.13t -I -Ximporttime app", "bash -eo pipefail app", "perl -Mfeature -I lib -w app",
            "ruby -rjson -I lib app", "node --require x --inspect=9 app", "php8.2 -d a=b -f app", "java -jar app",
            "unheard-of --fast -- app",
        ]
        for line in lines { XCTAssertEqual(script(in: line + " other"), "app", line) }
    }

    func testCodeFromElsewhereIsNoScript() {
        let lines = [
            "python3 -cpass", "python3 -Im", "python3 -", "python3 -- -", "sh -ec", "sh -s", "perl -lne", "node -p",
            "node --eval=1", "php -r", "unheard-of -c", "python3 -W",
        ]
        for line in lines { XCTAssertNil(script(in: line + " app"), line) }
    }

    func testAnyMixOfPythonsOptionsLeadsToTheScriptUnlessOneGivesCode() {
        let options = [
            "-u", "-OO", "-W other", "-Wc", "-bX other", "-Xm", "--check-hash-based-pycs never", "-c", "-um",
        ]
        var generator = SeededGenerator(state: 1)
        for _ in 0..<500 {
            let chosen = options.shuffled(using: &generator).prefix(Int.random(in: 0...4, using: &generator))
            let line = (["python3"] + chosen + ["app"] + options.shuffled(using: &generator)).joined(separator: " ")
            XCTAssertEqual(script(in: line), chosen.contains("-c") || chosen.contains("-um") ? nil : "app", line)
        }
    }

    func testFirstLineNamesTheInterpreter() {
        let heads: [(String, Script.Runner?)] = [
            ("#! /opt/bin/python -u\n", .path("/opt/bin/python")), ("#!/usr/bin/env python3.12", .family("python")),
            ("#!/usr/bin/env -S -u A B=1 node --flag\n", .family("node")), ("#!/bin/env -Sperl -w", .family("perl")),
            ("#!/usr/bin/env tool2\n", .family("tool2")), ("#!/usr/bin/env\n", nil), ("#!\n/bin/sh", nil),
            ("\u{7F}ELF", nil),
        ]
        for (head, runner) in heads { XCTAssertEqual(Script.runner(inHead: Array(head.utf8)), runner, head) }
    }
}
