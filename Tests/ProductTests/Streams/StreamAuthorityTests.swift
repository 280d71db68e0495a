import AppKinetics
import Foundation
import KineticsProtocol
import KineticsSystem
import XCTest

/// Streams outlast brokers and lanes, and policy binds them on every path.
final class StreamAuthorityTests: CallingTestCase {
    private let denyCount = #"[{"service": "com.example.*", "methods": ["count"], "deny": ["\#(consumer)"]}]"#

    func testStreamGoesOnThroughRestartsOnTheRelayAndOnALane() async throws {
        try world.cli("policy", "set", "disabled", #"[{"service": "com.example.other"}]"#)
        for filesEvery: Value in [500, .null] {
            var items = try await app.count(["size": 1000, "filesEvery": filesEvery]).makeAsyncIterator()
            for round: Int64 in 0..<3 {
                try await items.read(round * 4000..<(round + 1) * 4000)
                if filesEvery == .null { expect(try await world.lanes(of: consumer), 1) }
                try world.restartBroker()
            }
            try await items.read(12_000..<16_000)
        }
    }

    func testNewRuleEndsAnIdleStreamAndLeavesOthers() async throws {
        var refused = try await app.count(["count": 1, "then": "wait"]).makeAsyncIterator()
        var allowed = try await app.count(["size": 1000], method: "recount").makeAsyncIterator()
        try await refused.read(0..<1)
        try world.cli("policy", "set", "accessRules", denyCount)
        let error = try await refused.readToError(from: 1)
        XCTAssertEqual(error.code, .notAllowed)
        XCTAssertEqual(error.delivered, .yes)
        try process.awaitLine("stream ended: cancelled")
        try await allowed.read(0..<2000)
        await expectError(.notAllowed, delivered: .no) { try await app.count() }
        try await eventually("it is audited") {
            try world.cli("log", "--event", "refused").output.contains("ends its streams to \(consumer)")
        }
    }

    func testNewRuleEndsAStreamThatBeganOnALane() async throws {
        try await world.earnLane(for: app)
        var items = try await app.count(["size": 1000]).makeAsyncIterator()
        try await items.read(0..<1000)
        try world.cli("policy", "set", "disabled", #"[{"service": "\#(testService)"}]"#)
        expect(try await items.readToError(from: 1000).code, .serviceDisabled)
    }

    func testRuleFromBeforeTheProvidersReturnLetsNoFurtherItemOut() async throws {
        for wantsLane in [false, true] {
            try world.cli("policy", "set", "accessRules", "[]")
            if wantsLane { try await world.earnLane(for: app) }
            let earlier = try await app.ask("yielded").params.integer ?? 0
            var items = try await app.count(["size": 300_000]).makeAsyncIterator()
            // An item of that size takes all the credit, so the second waits for the reader.
            try await eventually("one is out") { try await app.ask("yielded").params == .integer(earlier + 1) }
            try process.freeze()
            try world.restartBroker()
            try world.cli("policy", "set", "accessRules", denyCount)
            try await items.read(0..<1)
            try process.signal(SIGCONT)
            await expectError(.notAllowed) { try await items.next()?.params }
            expect(try await app.ask("yielded").params, .integer(earlier + 1))
        }
    }

    func testRemovalOfTheReaderEndsTheHandler() async throws {
        var items = try await app.count(["size": 1000]).makeAsyncIterator()
        try await items.read(0..<4000)
        try world.cli("app", "wipe", consumer, "--yes")
        expect(try await items.readToError(from: 4000).code, .wiped)
        try process.awaitLine("stream ended: cancelled")
    }
}
