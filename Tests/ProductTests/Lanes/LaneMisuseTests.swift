import CLinux
import Foundation
import KineticsChannel
import KineticsProtocol
import KineticsSystem
import XCTest

@testable import AppKinetics

/// A consumer that misuses its lane loses its own channel, and takes nothing from anyone else.
final class LaneMisuseTests: CallingTestCase {
    private struct Misuse {
        let cause: String
        let bytes: (ChannelID) -> [UInt8]
    }

    private let misuses: [Misuse] = [
        Misuse(cause: "a frame of 4294967295 bytes") { _ in [UInt8](repeating: 255, count: 8) },
        Misuse(cause: "a control frame on a lane") { _ in Frame.make(.control, payload: [0xA0]) },
        Misuse(cause: "another channel's lane") { _ in frame(on: ChannelID()) { _ in } },
        Misuse(cause: "another channel's lane") { frame(on: $0) { $0.isFromProvider = true } },
        Misuse(cause: "the foreground on a lane") { frame(on: $0) { $0.wantsForeground = true } },
        Misuse(cause: "a frame out of order") { frame(on: $0) { $0.sequence = .max } },
        Misuse(cause: "a handshake out of turn") { frame(on: $0) { $0.kind = .handshake } },
        Misuse(cause: "descriptors or a request") { frame(on: $0) { $0.descriptorCount = 1 } },
    ]

    func testMisuseEndsOnlyTheOffendersChannel() async throws {
        let app = try app
        let bystander = try await world.addConsumer("com.example.bystander")
        let bystandersLane = try await world.earnLane(for: bystander)
        let descriptors = try await bystander.ask("descriptors").params
        for (number, misuse) in misuses.enumerated() {
            let lane = try await world.earnLane(for: app)
            let waiting = try startWaitingCall(Int64(number))
            let channel = try XCTUnwrap(app.session.calls.consumer.withLock { $0.channels.keys.first })
            try lane.write(misuse.bytes(channel))
            await expectError(.protocolViolation, saying: misuse.cause) { try await waiting.value }
            try process.awaitLine("cancelled \(number)")
        }
        try await eventually("the provider has closed what it was sent") {
            try await bystander.ask("descriptors").params == descriptors
        }
        XCTAssertFalse(bystandersLane.isShutDown)
    }

    func testDescriptorOnALaneIsRefusedByTheKernelOrEndsTheChannel() async throws {
        let lane = try await world.earnLane(for: app)
        let waiting = try startWaitingCall()
        guard ak_send(lane.number, [UInt8(0)], 1, [lane.number], 1) == 1 else {
            XCTAssertEqual(errno, EPERM)
            return
        }
        await expectError(.protocolViolation, saying: "descriptors") { try await waiting.value }
    }

    func testProviderCanReportOnlyAFewRefusalsAndIsNamedInEach() async throws {
        let liar = try await world.addConsumer("com.example.liar")
        try await liar.provide(testService) { _ in Reply() }
        try world.cli("policy", "set", "disabled", #"[{"service": "com.example.secret"}]"#)
        try await world.earnLane(for: app, to: liar.bundleID)
        let channel = try XCTUnwrap(liar.session.provider.withLock { $0.channels.keys.first })
        // The first is not refused by policy at all.
        for service in [testService] + Array(repeating: "com.example.secret", count: 100) {
            let route = try Route(service: service, version: "1", method: "read")
            liar.session.broker.connection.withLock { $0.notify(LaneRefused(channel: channel, route: route.bytes)) }
        }
        // The broker handles a connection's messages in order.
        _ = try await liar.providers(of: testService)
        let entries = try world.cli("log", "--event", "refused").output.fields(separatedBy: "\n")
        XCTAssertEqual(entries.count { $0.contains("Reported by com.example.liar") }, Limits.refusalsPerLane - 1)
    }

    func testConsumerThatStopsReadingItsLaneHoldsUpNobody() async throws {
        let stopped = "com.example.stopped"
        let caller = try world.addProvider(stopped)
        let app = try app
        @Sendable func forward(_ method: String, _ params: Value = .null) async throws -> Reply {
            try await app.ask(
                "forward", ["to": .string(provider), "method": .string(method), "params": params], of: stopped)
        }
        for _ in 0...Limits.requestsBeforeLane { _ = try await forward("echo") }
        expect(try await world.lanes(of: provider), 1)
        let bulk = Value.string(String(repeating: "x", count: 20_000))
        let calls = (0..<50).map { _ in Task { try await forward("wait", bulk) } }
        for _ in calls { try process.awaitLine("started \(bulk)") }

        caller.freeze()
        try await app.ask("release")
        try await app.echoFileAndBulk()
        caller.signal(SIGCONT)
        for call in calls { expect(try await call.value.params, bulk) }
    }

    private static func frame(on channel: ChannelID, _ change: (inout ChannelHeader) -> Void) -> [UInt8] {
        var header = ChannelHeader(channel: channel, kind: .acknowledgement, isFromProvider: false)
        change(&header)
        return header.frame(carrying: [UInt8](repeating: 0, count: 16))
    }
}
