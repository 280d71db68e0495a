import Foundation
import KineticsChannel
import KineticsProtocol
import KineticsSystem
import XCTest

@testable import AppKinetics

/// A peer that holds a channel's keys, and misuses it, takes nothing from the other end but its own share.
final class HostilePeerTests: CallingTestCase {
    private let hostile: String = "com.example.hostile"

    func testProviderThatAlwaysSaysGoodbyeFailsTheCallAndLeavesNoChannel() async throws {
        let app = try app
        try await addHostileProvider { try $0.end?.signal(.goodbye) }
        await expectError(.providerExited, saying: "keeps closing") { try await app.ask("any", of: hostile) }
        try await eventually("no channel is left") {
            app.session.calls.consumer.withLock { $0.channels.isEmpty }
        }
    }

    func testProviderThatTakesRoomAndThenRefusesKeepsNoneOfIt() async throws {
        try await addHostileProvider { channel in
            let count = try CBORWriter.encode(.integer(Int64(Limits.attachmentsPerMessage)))
            try channel.end?.signal(.wantDescriptors, about: 1, body: count)
            try channel.end?.signal(
                .refusal, about: 1, body: [UInt8](cbor: WireError(AppKineticsError(.general, "No."))))
        }
        let app = try app
        await expectError(.general) { try await app.ask("any", of: hostile) }
        let holders = app.session.calls.consumer.withLock { $0.channels.values.map { $0.isAwaitingRoom(for: 1) } }
        XCTAssertEqual(holders, [false])
    }

    func testConsumerThatTakesNoRepliesIsRefusedOnceTheyFillItsShare() async throws {
        let app = try app
        let greedy = try await world.addConsumer(hostile)
        let bulk = Value.bytes(Data(count: 15 << 20))
        let handled = Guarded(0)
        try await app.provide(testService) { request in
            handled.withLock { $0 += 1 }
            return Reply(params: request.method == "bulk" ? bulk : 1)
        }
        try await greedy.ask("small", of: consumer)
        greedy.session.calls.consumer.withLock { $0.channels.values.first?.end?.withholdsCredit = true }
        for number in 0...Limits.requestBytesPerConsumer / (15 << 20) {
            Task { try await greedy.ask("bulk", of: consumer) }
            try await eventually("it has been answered") {
                handled.value == number + 2 && app.session.provider.withLock { $0.runningHandlers == 0 }
            }
        }
        await expectError(.limitExceeded, delivered: .no, saying: hostile) {
            try await greedy.ask("bulk", of: consumer)
        }
        expect(try await app.ask("small", of: consumer).params, 1)
    }

    func testOverlongAddressIsRefusedAndNotKept() async throws {
        await expectError(.invalidArgument, saying: "255 bytes") {
            try await app.ask("echo", of: String(repeating: "a", count: 500_000))
        }
        try await app.echoFileAndBulk()
    }

    /// Its handler never answers, and `misuse` gets each channel once its first request has come.
    private func addHostileProvider(_ misuse: @escaping (ProviderChannel) throws -> Void) async throws {
        let peer = try await world.addConsumer(hostile)
        try await peer.provide(testService) { _ in try await Promise<Reply>().value }
        var seen: Set<ChannelID> = []
        peer.session.provider.withLock { provider in
            _ = provider.progress.subscribe { [unowned provider] in
                for channel in provider.channels.values where channel.end != nil && seen.insert(channel.id).inserted {
                    channel.closingOnError { try misuse(channel) }
                }
            }
        }
    }
}
