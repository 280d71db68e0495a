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
        var passesSocket: Bool = false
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
        Misuse(cause: "descriptors", passesSocket: true) { frame(on: $0) { _ in } },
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
            let bytes = misuse.bytes(channel)
            try EventLoop.shared().withLock {
                let passed = misuse.passesSocket ? [lane.number] : []
                try systemCall("write") { ak_send(lane.number, bytes, bytes.count, passed, Int32(passed.count)) }
            }
            await expectError(.protocolViolation, saying: misuse.cause) { try await waiting.value }
            try process.awaitLine("cancelled \(number)")
        }
        try await eventually("the provider has closed what it was sent") {
            try await bystander.ask("descriptors").params == descriptors
        }
        XCTAssertFalse(bystandersLane.isShutDown)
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
        for _ in calls { _ = try process.readLine() }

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
