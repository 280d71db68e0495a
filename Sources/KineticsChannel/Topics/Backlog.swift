import KineticsModel
import KineticsProtocol
import KineticsSystem

/// The encoded events that wait for one subscriber. They are numbered from 1, in the order of their publication.
struct Backlog {
    /// What one send carries.
    struct Batch {
        let body: [UInt8]
        let lastNumber: Int
        /// Its own events, and the dropped ones that it tells of.
        let eventsAccountedFor: Int
    }

    /// The number of the newest event.
    private(set) var lastNumber: Int = 0
    /// Events that the subscriber will not get, and has not been told of.
    var dropped: Int = 0
    private var events: Queue<[UInt8]> = Queue()
    private var weight: Int = 0

    var isEmpty: Bool { events.isEmpty }

    mutating func append(_ event: [UInt8]) {
        events.append(event)
        weight += event.count + EventBatch.bytesPerEvent
        lastNumber += 1
    }

    /// Drops the oldest until the rest fit, but none from `firstAwaited` on, and never the newest.
    mutating func trim(keepingFrom firstAwaited: Int) {
        while weight > Limits.backlogBytes, events.count > 1, lastNumber - events.count + 1 < firstAwaited {
            removeFirst()
            dropped += 1
        }
    }

    mutating func dropAll() {
        dropped += events.count
        events = Queue()
        weight = 0
    }

    mutating func nextBatch() throws -> Batch {
        var body = try CBORWriter.encode(.integer(Int64(dropped)))
        var count = exchange(&dropped, with: 0)
        while body.count <= EventBatch.lastStart, let event = removeFirst() {
            body += event
            count += 1
        }
        return Batch(body: body, lastNumber: lastNumber - events.count, eventsAccountedFor: count)
    }

    @discardableResult
    private mutating func removeFirst() -> [UInt8]? {
        guard let event = events.popFirst() else { return nil }
        weight -= event.count + EventBatch.bytesPerEvent
        return event
    }
}
