import Foundation
import KineticsCatalog
import KineticsModel
import KineticsProtocol
import KineticsSystem
import TestSupport
import XCTest

final class AppFileTests: XCTestCase {
    private func read(_ members: String) throws -> AppDescription {
        try AppFile.read(Array(#"{"bundleID": "a.b", \#(members)}"#.utf8), source: "The file", in: "/usr/bin").app
    }

    private func registration(_ members: String) throws -> AppRegistration { try registration(of: read(members)) }

    private func registration(of file: AppDescription) throws -> AppRegistration {
        var request = RegisterApp(bundleID: "a.b")
        request.file = file
        return try request.applied(to: nil)
    }

    private func gains(from old: String, to new: String) throws -> [String] {
        try AppPowers(of: registration(new)).gains(beyond: AppPowers(of: registration(old)))
    }

    func testFileAsPeopleSaveItReadsLikeACleanOne() throws {
        let clean = try registration(#""name": "Café", "handler": ["cat"], "provides": ["a.c"], "schemes": ["notes"]"#)
        let typed =
            "// Mine.\r\n{\"bundleID\": \" a.b \", \"name\": \"Café\", \"handler\": \"cat\", \"icon\": \"\",\r\n"
            + "\"provides\": \"a.c\", \"schemes\": [\"notes://\", \"\"], \"worker\": null, \"sandbox\": false,}\r\n"
        for encoding in [String.Encoding.utf8, .utf16, .windowsCP1252] {
            let bytes = Array(try XCTUnwrap(typed.data(using: encoding)))
            XCTAssertEqual(DocumentKind(of: bytes), .appFile)
            XCTAssertEqual(try registration(of: AppFile.read(bytes, source: "The file", in: "/usr/bin").app), clean)
        }
    }

    func testEachMistakeIsNamedWithItsFix() {
        let mistakes = [
            #""handler": "cat", "worker": "cat""#: "one of the three", #""version": 1.10"#: "double quotes",
            #""worker": "python3 app.py""#: "as an array", #""program": "sh""#: "is an interpreter",
            #""worker": ["sh", "missing.sh"]"#: "no script", #""handler": []"#: "is empty",
            #""icon": "missing.png""#: "no icon", #""name": "a\nb""#: "one line",
            #""uses": ["a b"]"#: "not a service ID",
            #""sandbox": {"allow": ["x11"]}"#: "read=PATH", #""sandbox": {"alow": []}"#: "Did you mean",
            #""definitions": ["missing.json"]"#: "missing.json", #""handler": ["cat", "\u0000"]"#: "handler",
        ]
        for (members, advice) in mistakes {
            XCTAssertThrowsError(try read(members), members) { XCTAssertTrue("\($0)".contains(advice), "\($0)") }
        }
    }

    func testOnlyNewPowersAreMore() throws {
        let boxed = #""handler": "cat", "provides": ["a.c@1"], "sandbox": {"allow": ["network"]}"#
        let cases = [
            #""handler": "cat", "provides": ["a.c@2"], "sandbox": true, "name": "N", "version": 2"#: [],
            #""handler": "cat", "sandbox": {"allow": ["gpu", "network"]}"#: ["Sandbox: allows gpu."],
            #""handler": "cat", "uses": "a.d""#: ["Sandbox: none, so it can do all that you can.", "Calls: a.d."],
            #""worker": "cat", "sandbox": true"#: ["Runs: /usr/bin/cat, as a worker in /usr/bin."],
        ]
        for (members, expected) in cases { XCTAssertEqual(try gains(from: boxed, to: members), expected) }
        XCTAssertEqual(try gains(from: #""handler": "cat""#, to: #""handler": "cat", "sandbox": {"allow": "gpu"}"#), [])
    }

    func testALimitedFileHasNoPowerThatWasNotApproved() throws {
        let choices = [
            ["", #""handler": "cat""#], ["", #""provides": "a.c""#, #""provides": ["a.c", "a.d"]"#],
            ["", #""schemes": "x""#, #""schemes": ["X", "y"]"#], ["", #""subscribes": "a.t""#],
            ["", #""uses": "a.u""#],
            ["", #""sandbox": true"#, #""sandbox": {"allow": "gpu"}"#, #""sandbox": {"allow": ["gpu", "read=/"]}"#],
        ]
        var generator = SeededGenerator(state: 16)
        func draw() -> String {
            choices.compactMap { $0.randomElement(using: &generator) }.filter { !$0.isEmpty }.joined(separator: ", ")
        }
        for _ in 0..<300 {
            let approved = try registration(draw())
            let limited = try registration(of: read(draw()).limited(to: approved))
            XCTAssertEqual(AppPowers(of: limited).gains(beyond: AppPowers(of: approved)), [])
        }
    }

    func testTheSchemaHasEveryKey() throws {
        let bytes = try Files.read(Checkout.root + "/packaging/app.schema.json", limit: Limits.documentBytes)
        let properties = try JSONReader.read(bytes, source: "The schema")["properties"]?.dictionary
        XCTAssertEqual(properties?.keys.sorted(), AppFile.keys.sorted())
    }
}
