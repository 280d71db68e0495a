import KineticsModel
import KineticsProtocol
import KineticsSystem

/// The body of a send on a topic's channel: CBOR values in a row. The first is how many events were dropped before
/// these, and each of the others is an event.
package struct EventBatch {
    package struct Event {
        package let params: Value
        /// The memory that it takes.
        package let weight: Int
    }

    /// No event starts later than this, which bounds the work and the memory that one body can cause.
    static let lastStart: Int = 64 << 10
    /// About what an event takes in a queue, however short its encoding.
    static let bytesPerEvent: Int = 64

    package let dropped: Int
    package private(set) var events: [Event] = []

    package init(_ bytes: UnsafeRawBufferPointer) throws {
        var reader = CBORReader(bytes)
        guard let count = try reader.read().integer, count >= 0 else {
            throw AppKineticsError(.invalidParams, "Events must follow the count of those that were dropped.")
        }
        dropped = Int(count)
        while reader.offset < bytes.count {
            let start = reader.offset
            guard start <= Self.lastStart else {
                throw AppKineticsError(.limitExceeded, "One send has too many events. Use several.")
            }
            let params = try reader.read()
            let weight = reader.offset - start + reader.itemsRead * Value.bytesPerItem + Self.bytesPerEvent
            events.append(Event(params: params, weight: weight))
        }
    }
}
