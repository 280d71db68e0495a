import FoundationEssentials
import KineticsModel

/// Writes RFC 8949 CBOR with definite lengths, the shortest heads and 64-bit floats.
package struct CBORWriter {
    /// A byte string of this size is worth a piece of its own.
    private static let bulkSize: Int = 16 << 10

    package private(set) var encoded: EncodedValue = EncodedValue([])
    private var budget: ValueBudget = ValueBudget()

    package init() { encoded.bytes.reserveCapacity(200) }

    package static func encode(_ value: Value) throws -> [UInt8] {
        var writer = CBORWriter()
        try writer.write(value)
        return writer.encoded.array
    }

    package var count: Int { encoded.count }

    package mutating func beginArray(count: Int) { head(.array, UInt64(count)) }

    /// Writes one value. The parameter limits apply to each value separately.
    package mutating func write(_ value: Value) throws {
        budget = ValueBudget(start: encoded.count)
        try write(value, depth: 0)
        try budget.checkSize(upTo: encoded.count)
    }

    /// Like `write`, but a value that is refused leaves nothing behind.
    package mutating func append(_ value: Value) throws {
        let before = (bytes: encoded.bytes.count, bulk: encoded.bulk.count, bulkSize: encoded.bulkSize)
        do {
            try write(value)
        } catch {
            encoded.bytes.removeSubrange(before.bytes...)
            encoded.bulk.removeSubrange(before.bulk...)
            encoded.bulkSize = before.bulkSize
            throw error
        }
    }

    private mutating func write(_ value: Value, depth: Int) throws {
        try budget.countItems(1)
        switch value {
        case .null: encoded.bytes.append(0xF6)
        case .bool(let flag): encoded.bytes.append(flag ? 0xF5 : 0xF4)
        case .integer(let number) where number < 0: head(.negative, UInt64(~number))
        case .integer(let number): head(.unsigned, UInt64(number))
        case .double(let number):
            encoded.bytes.append(0xFB)
            append(number.bitPattern, size: 8)
        case .string(let text): try write(text)
        case .bytes(let data) where data.count >= Self.bulkSize:
            try budget.checkSize(upTo: encoded.count + data.count)
            head(.bytes, UInt64(data.count))
            encoded.bulk.append((encoded.bytes.count, data))
            encoded.bulkSize += data.count
        case .bytes(let data): try data.withUnsafeBytes { try write(.bytes, $0) }
        case .array(let elements):
            try ValueBudget.checkDepth(depth + 1)
            head(.array, UInt64(elements.count))
            for element in elements { try write(element, depth: depth + 1) }
        case .dictionary(let entries):
            try ValueBudget.checkDepth(depth + 1)
            head(.map, UInt64(entries.count))
            for (key, element) in entries {
                try write(key)
                try write(element, depth: depth + 1)
            }
        }
    }

    private mutating func write(_ text: String) throws {
        var text = text
        try text.withUTF8 { try write(.text, UnsafeRawBufferPointer($0)) }
    }

    private mutating func write(_ type: MajorType, _ content: UnsafeRawBufferPointer) throws {
        try budget.checkSize(upTo: encoded.count + content.count)
        // A little more is reserved than is needed, so that the fields after a large item do not force a copy of it.
        if content.count > encoded.bytes.capacity {
            encoded.bytes.reserveCapacity(encoded.bytes.count + content.count + 64)
        }
        head(type, UInt64(content.count))
        encoded.bytes.append(contentsOf: content.assumingMemoryBound(to: UInt8.self))
    }

    private mutating func head(_ type: MajorType, _ argument: UInt64) {
        let high = type.rawValue << 5
        if argument < 24 {
            encoded.bytes.append(high | UInt8(argument))
            return
        }
        let exponent: UInt8 =
            switch argument {
            case ...0xFF: 0
            case ...0xFFFF: 1
            case ...0xFFFF_FFFF: 2
            default: 3
            }
        encoded.bytes.append(high | (24 + exponent))
        append(argument, size: 1 << Int(exponent))
    }

    private mutating func append(_ number: UInt64, size: Int) {
        for index in (0..<size).reversed() {
            encoded.bytes.append(UInt8(truncatingIfNeeded: number >> UInt64(8 * index)))
        }
    }
}

enum MajorType: UInt8 { case unsigned, negative, bytes, text, array, map, tag, simple }

/// Holds one value to the parameter limits while it is read or written.
struct ValueBudget {
    var start: Int = 0
    var items: Int = 0

    mutating func countItems(_ count: Int) throws {
        items += count
        guard items <= Limits.parameterItems else { throw Self.excess("have more than \(Limits.parameterItems) items") }
    }

    func checkSize(upTo end: Int) throws {
        guard end - start <= Limits.parameterBytes else {
            throw Self.excess("are larger than \(Limits.parameterBytes >> 20) MiB")
        }
    }

    static func checkDepth(_ depth: Int) throws {
        guard depth <= Limits.parameterDepth else {
            throw excess("are nested more than \(Limits.parameterDepth) levels deep")
        }
    }

    private static func excess(_ problem: String) -> AppKineticsError {
        AppKineticsError(
            .limitExceeded, "The parameters \(problem), which is the limit. Send the data as an attachment.")
    }
}
