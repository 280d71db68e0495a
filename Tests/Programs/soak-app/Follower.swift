import AppKinetics
import KineticsSystem
import TestSupport

/// Reads one endless stream and publishes numbered events, a little of each at a time.
final class Follower: Sendable {
    private static let itemsAtATime: Int = 64

    let tally: Guarded<SoakTally> = Guarded(SoakTally())
    private let app: Application

    init(app: Application) { self.app = app }

    /// It throws for an item that is lost, repeated, out of order or changed. `pace` returns false to stop.
    func follow(_ order: SoakOrder, pace: () async throws -> Bool) async throws {
        while true {
            do {
                try await followOneStream(order, pace: pace)
                return
            } catch let error as AppKineticsError where error.code != .damaged {
                tally.withLock { $0.brokenStreams += 1 }
                guard try await pace() else { return }
            }
        }
    }

    private func followOneStream(_ order: SoakOrder, pace: () async throws -> Bool) async throws {
        var items = try await app.stream(
            order.providers[order.consumer % order.providers.count], service: SoakApp.service, method: "items",
            params: .integer(Int64(order.consumer))
        ).makeAsyncIterator()
        var number = 0
        while try await pace() {
            for _ in 0..<Self.itemsAtATime {
                let job = Job(consumer: order.consumer, item: number)
                guard let item = try await items.next(), try await job.matches(item.params, item.attachments) else {
                    throw AppKineticsError(
                        .damaged, "Item \(number) of consumer \(order.consumer) is not in its place.")
                }
                number += 1
            }
            try await app.publish(SoakApp.topic, params: .integer(Int64(tally.value.eventsPublished)))
            tally.withLock { tally in
                tally.items += Self.itemsAtATime
                tally.eventsPublished += 1
            }
        }
    }

    /// Counts the events that come in each publisher's order, and those that do not.
    func listen() async throws {
        let events = try await app.subscribe(SoakApp.topic)
        Task {
            var counts: [String: Int64] = [:]
            for try await event in events {
                guard case .published(let sender, let params) = event, params == .integer(counts[sender] ?? 0) else {
                    tally.withLock { $0.eventsAmiss += 1 }
                    continue
                }
                counts[sender, default: 0] += 1
                tally.withLock { $0.eventsHeard += 1 }
            }
        }
    }
}
