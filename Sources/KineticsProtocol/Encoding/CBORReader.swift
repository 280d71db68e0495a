import FoundationEssentials
import KineticsModel

/// Reads any well-formed CBOR that a `Value` can hold exactly, and refuses the rest.
///
/// It borrows its input, so it must not outlive the buffer.
package struct CBORReader {
    private static let indefinite: UInt8 = 31
    private static let stop: UInt8 = 0xFF

    private let input: UnsafeRawBufferPointer
    /// How many bytes have been read.
    package private(set) var offset: Int = 0
    private var budget: ValueBudget = ValueBudget()

    package init(_ input: UnsafeRawBufferPointer) { self.input = input }

    package static func decode(_ bytes: [UInt8]) throws -> Value {
        try bytes.withUnsafeBytes { input in
            var reader = CBORReader(input)
            let value = try reader.read()
            try reader.finish()
            return value
        }
    }

    /// The length of the definite array that starts here.
    package mutating func beginArray() throws -> Int {
        let initial = try take(1)[0]
        guard initial >> 5 == MajorType.array.rawValue else { throw malformed("something else where an array belongs") }
        return try length(initial & 31)
    }

    /// Reads one value. The parameter limits apply to each value separately.
    package mutating func read() throws -> Value {
        budget = ValueBudget(start: offset)
        let value = try read(depth: 0)
        try budget.checkSize(upTo: offset)
        return value
    }

    /// How many items the last value had.
    package var itemsRead: Int { budget.items }

    package func finish() throws {
        guard offset == input.count else { throw malformed("bytes after its end") }
    }

    private mutating func read(depth: Int) throws -> Value {
        try budget.countItems(1)
        let initial = try take(1)[0]
        let info = initial & 31
        switch MajorType(rawValue: initial >> 5) {
        case .unsigned: return .integer(try magnitude(info))
        case .negative: return .integer(~(try magnitude(info)))
        case .bytes:
            guard info == Self.indefinite else { return .bytes(Self.data(try take(length(info)))) }
            var joined = Data()
            while let piece = try nextPiece(of: .bytes) { joined.append(contentsOf: piece) }
            return .bytes(joined)
        case .text:
            guard info == Self.indefinite else { return .string(try text(take(length(info)))) }
            var joined = ""
            while let piece = try nextPiece(of: .text) { joined += try text(piece) }
            return .string(joined)
        case .array:
            var remaining = try beginCollection(info, depth: depth)
            var elements: [Value] = []
            elements.reserveCapacity(min(remaining ?? 0, 1024))
            while try hasNext(&remaining) { elements.append(try read(depth: depth + 1)) }
            return .array(elements)
        case .map:
            var remaining = try beginCollection(info, depth: depth)
            var entries: [String: Value] = Dictionary(minimumCapacity: min(remaining ?? 0, 64))
            while try hasNext(&remaining) {
                // A key does not count as an item.
                budget.items -= 1
                guard offset < input.count, input[offset] >> 5 == MajorType.text.rawValue,
                    case .string(let key) = try read(depth: depth)
                else { throw malformed("a key that is not text") }
                guard entries.updateValue(try read(depth: depth + 1), forKey: key) == nil else {
                    throw malformed("one key twice, or two that differ only in Unicode form")
                }
            }
            return .dictionary(entries)
        case .simple: return try simple(info)
        case .tag, nil: throw malformed("a tag")
        }
    }

    private mutating func simple(_ info: UInt8) throws -> Value {
        switch info {
        case 20, 21: .bool(info == 21)
        case 22: .null
        case 25: .double(Double(Float16(bitPattern: UInt16(try argument(info)))))
        case 26: .double(Double(Float(bitPattern: UInt32(try argument(info)))))
        case 27: .double(Double(bitPattern: try argument(info)))
        default: throw malformed("a simple value other than true, false and null")
        }
    }

    /// The number of elements, or nil where a stop code ends them.
    private mutating func beginCollection(_ info: UInt8, depth: Int) throws -> Int? {
        try ValueBudget.checkDepth(depth + 1)
        return info == Self.indefinite ? nil : try length(info)
    }

    private mutating func hasNext(_ remaining: inout Int?) throws -> Bool {
        guard let count = remaining else { return !takeStop() }
        remaining = count - 1
        return count > 0
    }

    private mutating func nextPiece(of type: MajorType) throws -> UnsafeRawBufferPointer? {
        if takeStop() { return nil }
        let initial = try take(1)[0]
        guard initial >> 5 == type.rawValue else { throw malformed("a string made of other things") }
        return try take(length(initial & 31))
    }

    private mutating func takeStop() -> Bool {
        guard offset < input.count, input[offset] == Self.stop else { return false }
        offset += 1
        return true
    }

    private mutating func argument(_ info: UInt8) throws -> UInt64 {
        guard info >= 24 else { return UInt64(info) }
        guard info <= 27 else { throw malformed("a reserved length") }
        return try take(1 << Int(info - 24)).reduce(0) { $0 << 8 | UInt64($1) }
    }

    private mutating func magnitude(_ info: UInt8) throws -> Int64 {
        guard let number = Int64(exactly: try argument(info)) else {
            throw malformed("an integer beyond 64 signed bits")
        }
        return number
    }

    /// Every element takes at least one byte, so a length greater than the rest of the input is refused.
    private mutating func length(_ info: UInt8) throws -> Int {
        let length = try argument(info)
        guard length <= UInt64(input.count - offset) else { throw malformed("an early end") }
        return Int(length)
    }

    private mutating func take(_ count: Int) throws -> UnsafeRawBufferPointer {
        guard count <= input.count - offset else { throw malformed("an early end") }
        defer { offset += count }
        return UnsafeRawBufferPointer(rebasing: input[offset..<offset + count])
    }

    private func text(_ bytes: UnsafeRawBufferPointer) throws -> String {
        guard let text = String(validating: bytes.assumingMemoryBound(to: UInt8.self), as: UTF8.self) else {
            throw malformed("text that is not UTF-8")
        }
        return text
    }

    private static func data(_ bytes: UnsafeRawBufferPointer) -> Data {
        bytes.baseAddress.map { Data(bytes: $0, count: bytes.count) } ?? Data()
    }

    private func malformed(_ problem: String) -> AppKineticsError {
        AppKineticsError(.invalidParams, "The CBOR has \(problem), near byte \(offset).")
    }
}
