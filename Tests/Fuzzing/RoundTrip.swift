import KineticsModel
import KineticsProtocol

extension Value {
    /// Unlike `==`, it goes by bits: NaN is itself, zero has a sign, and text is not normalized.
    func isIdentical(to other: Value) -> Bool {
        switch (self, other) {
        case (.double(let left), .double(let right)): left.bitPattern == right.bitPattern
        case (.string(let left), .string(let right)): left.utf8.elementsEqual(right.utf8)
        case (.array(let left), .array(let right)): left.elementsEqual(right) { $0.isIdentical(to: $1) }
        case (.dictionary(let left), .dictionary(let right)):
            left.count == right.count && left.allSatisfy { right[$0.key]?.isIdentical(to: $0.value) == true }
        default: self == other
        }
    }

    /// Whether it decodes as `type`. What does must come back the same once it has been written and read again.
    func survivesRoundTrip<Decoded: Codable>(as type: Decoded.Type) throws -> Bool {
        guard let decoded = try unlessRefused({ try decode(type) }) else { return false }
        let again = try [UInt8](cbor: decoded).decodeCBOR(type)
        try demand(Value(encoding: again).isIdentical(to: Value(encoding: decoded)), "a \(type) reads back as written")
        return true
    }
}

extension Probe {
    /// Reads CBOR as the type that `samples` have.
    static func decoding<Decoded: Codable>(_ name: String, samples: [Decoded]) throws -> Probe {
        Probe(name: name, seeds: try samples.map { try [UInt8](cbor: $0) }) { bytes in
            try unlessRefused { try CBORReader.decode(bytes) }?.survivesRoundTrip(as: Decoded.self) ?? false
        }
    }
}
