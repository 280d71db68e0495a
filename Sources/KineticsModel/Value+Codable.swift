import FoundationEssentials

/// Lets a `Value` be a field of a `Codable` type.
///
/// Through ``Value/init(encoding:)`` and ``Value/decode(_:)`` it passes unchanged. Other coders keep only the
/// distinctions that their format has.
extension Value: Codable {
    public init(from decoder: any Decoder) throws {
        if let valueDecoder = decoder as? ValueDecoder {
            self = valueDecoder.value
        } else if let entries = try? decoder.container(keyedBy: PlainKey.self) {
            let pairs = try entries.allKeys.map { ($0.stringValue, try entries.decode(Value.self, forKey: $0)) }
            self = .dictionary(Dictionary(pairs) { first, _ in first })
        } else if var elements = try? decoder.unkeyedContainer() {
            var array: [Value] = []
            while !elements.isAtEnd { array.append(try elements.decode(Value.self)) }
            self = .array(array)
        } else {
            self = try Self.scalar(in: decoder.singleValueContainer())
        }
    }

    private static func scalar(in container: any SingleValueDecodingContainer) throws -> Value {
        if container.decodeNil() { return .null }
        if let value = try? container.decode(String.self) { return .string(value) }
        if let value = try? container.decode(Bool.self) { return .bool(value) }
        if let value = try? container.decode(Int64.self) { return .integer(value) }
        if let value = try? container.decode(Data.self) { return .bytes(value) }
        if let value = try? container.decode(Date.self), (try? container.decode(Double.self)) == nil {
            return .string(ISO8601.string(from: value))
        }
        return .double(try container.decode(Double.self))
    }

    public func encode(to encoder: any Encoder) throws {
        var container = encoder.singleValueContainer()
        switch self {
        case .null: try container.encodeNil()
        case .bool(let value): try container.encode(value)
        case .integer(let value): try container.encode(value)
        case .double(let value): try container.encode(value)
        case .string(let value): try container.encode(value)
        case .bytes(let value): try container.encode(value)
        case .array(let value): try container.encode(value)
        case .dictionary(let value): try container.encode(value)
        }
    }
}

/// A key or an index that is only known at run time.
package struct PlainKey: CodingKey {
    package let stringValue: String
    package let intValue: Int?

    package init(stringValue: String) {
        self.stringValue = stringValue
        intValue = nil
    }
    package init(intValue: Int) {
        stringValue = String(intValue)
        self.intValue = intValue
    }
}

extension [any CodingKey] {
    /// The subject of a sentence about this place, such as `The field "to[2]"`.
    var field: String {
        let path = reduce("") { path, key in
            key.intValue.map { "\(path)[\($0)]" } ?? (path.isEmpty ? "" : path + ".") + key.stringValue
        }
        return isEmpty ? "The value" : "The field \(path.quoted)"
    }
}

package enum ISO8601 {
    /// UTC, with milliseconds only where there are any.
    package static func string(from date: Date) -> String {
        let milliseconds = (date.timeIntervalSince1970 * 1000).rounded()
        let hasFraction = milliseconds.truncatingRemainder(dividingBy: 1000) != 0
        // The formatter truncates, so a quarter of a millisecond is added to absorb the error of a double.
        let rounded = Date(timeIntervalSince1970: (milliseconds + 0.25) / 1000)
        return Date.ISO8601FormatStyle(includingFractionalSeconds: hasFraction).format(rounded)
    }

    package static func date(from text: String) -> Date? {
        (try? Date.ISO8601FormatStyle(includingFractionalSeconds: true).parse(text))
            ?? (try? Date.ISO8601FormatStyle().parse(text))
    }
}
