import KineticsChannel
import KineticsModel
import KineticsProtocol

extension Probe {
    static func eventBatches() throws -> Probe {
        let batches: [[Value]] = [[0, "first"], [7, ["name": [1.5, true]], .null, 3]]
        return Probe(name: "events", seeds: try batches.map { try $0.flatMap(CBORWriter.encode) }) { bytes in
            guard let batch = try unlessRefused({ try bytes.withUnsafeBytes(EventBatch.init) }) else { return false }
            try demand(batch.dropped >= 0, "no count is negative")
            try demand(batch.events.reduce(9) { $0 + $1.weight } >= bytes.count, "events weigh at least their bytes")
            let values = [.integer(Int64(batch.dropped))] + batch.events.map(\.params)
            let again = try values.flatMap(CBORWriter.encode).withUnsafeBytes(EventBatch.init)
            try demand(
                Value.array(again.events.map(\.params)).isIdentical(to: .array(batch.events.map(\.params))),
                "events survive being written again")
            return true
        }
    }
}
