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

    func testNewRuleBindsARequestThatWasHalfSent() async throws {
        let tap = try Tap(world: world)
        defer { tap.close() }
        try world.addApp("com.example.tapped")
        let served = try await world.open("com.example.tapped", home: tap.home)
        try await served.provide(testService) { _ in Reply(params: "It ran.") }
        let kept = Guarded<[[UInt8]]>([])
        let isHalfSent = Promise<Void>()
        tap.tamper.withLock {
            $0 = { frame, header in
                guard header.kind == .continuation else { return [frame] }
                kept.withLock { $0.append(frame) }
                isHalfSent.succeed(())
                return []
            }
        }
        let app = try app
        let reading = Task {
            for try await _ in try await app.count(.bytes(Data(count: 100_000)), of: "com.example.tapped") {}
        }
        try await isHalfSent.value
        try world.cli("policy", "set", "accessRules", denyCount)
        try await eventually("the provider has asked") { try world.cli("log").output.contains("ends its streams") }
        // The next frame brings the rest of the request along.
        tap.tamper.withLock { $0 = { frame, _ in kept.withLock { exchange(&$0, with: []) } + [frame] } }
        try await app.ask("other", of: "com.example.tapped")
        await expectError(.notAllowed, delivered: .no) { try await reading.value }
    }

    func testRemovalOfTheReaderEndsTheHandler() async throws {
        var items = try await app.count(["size": 1000]).makeAsyncIterator()
        try await items.read(0..<4000)
        try world.cli("app", "wipe", consumer, "--yes")
        expect(try await items.readToError(from: 4000).code, .wiped)
        try process.awaitLine("stream ended: cancelled")
    }
}
