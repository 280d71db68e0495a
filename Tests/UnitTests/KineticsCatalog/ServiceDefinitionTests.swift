import KineticsCatalog
import KineticsModel
import KineticsProtocol
import KineticsSystem
import TestSupport
import XCTest

final class ServiceDefinitionTests: XCTestCase {
    func testEveryDefinitionFileParsesAndIsBuiltIn() throws {
        let folder = Checkout.root + "/ServiceDefinitions"
        let library = DefinitionLibrary()
        let names = try Files.list(folder).filter { $0.hasSuffix(".json") }
        XCTAssertFalse(names.isEmpty)
        XCTAssertEqual(library.all.count, names.count)
        for name in names {
            let document = try JSONReader.read(Files.read("\(folder)/\(name)", limit: 1 << 20), source: name)
            XCTAssertEqual(try library[ServiceDefinition(document).key]?.document, document, name)
        }
    }

    func testMisfitNamesTheFieldAndNotItsContent() throws {
        let properties: Value = [
            "to": ["type": "array", "items": ["type": "string"], "maxItems": 2],
            "count": ["type": "integer", "minimum": 1, "maximum": 3], "mode": ["enum": ["a", "b"]],
            "when": ["format": "date-time"], "tag": ["maxLength": 2], "blob": ["type": "UInt8Array"],
            "owner": ["required": ["name"]],
        ]
        let method = try define(["parameters": ["properties": properties, "additionalProperties": false]])
        let fitting: Value = [
            "to": ["a", "b"], "count": 3, "mode": "b", "when": "2030-01-31T09:00:00Z", "tag": "ab",
            "blob": .bytes(Data()), "owner": ["name": 1],
        ]
        try method.checkRequest(params: fitting, attachments: 0)
        let misfits: [(Value, String)] = [
            (["to": ["hunter", 1]], "to[1]"), (["to": ["a", "b", "c"]], "to"), (["count": 0], "count"),
            (["count": 4], "count"), (["count": 2.0], "count"), (["mode": "hunter"], "mode"),
            (["when": "hunter"], "when"), (["tag": "hunter"], "tag"), (["blob": "hunter"], "blob"),
            (["owner": [:]], "owner.name"), (["other": "hunter"], "other"),
        ]
        for (params, field) in misfits {
            let message = assertThrows(.invalidParams, field) {
                try method.checkRequest(params: params, attachments: 0)
            }
            assertContains(message, "\"\(field)\"")
            XCTAssertFalse(message.contains("hunter"), message)
        }
    }

    func testAttachmentCountAndResultAreChecked() throws {
        let method = try define(["attachments": ["min": 1, "max": 1], "result": ["type": "string"]])
        try method.checkRequest(params: .null, attachments: 1)
        try method.checkReply(params: "done")
        for count in [0, 2] {
            assertThrows(.invalidParams) { try method.checkRequest(params: .null, attachments: count) }
        }
        assertThrows(.invalidParams) { try method.checkReply(params: 1) }
    }

    func testFaultyDefinitionNamesTheField() {
        let faults: [(Value, String)] = [
            (["parameters": ["type": "text"]], "parameters.type"), (["reply": "maybe"], "reply"),
            (["result": ["requird": []]], "result.requird"),
            (["attachments": ["min": 2, "max": 1]], "attachments.min"),
        ]
        for (method, field) in faults {
            assertContains(assertThrows(.invalidArgument) { try define(method) }, "\"methods.m.\(field)\"")
        }
    }

    private func define(_ method: Value) throws -> ServiceDefinition.Method {
        try ServiceDefinition(["service-id": "a.b", "version": "1", "methods": ["m": method]]).method(named: "m")
    }
}
