import FoundationEssentials

/// The parameters of a request or a reply.
///
/// Write one as a literal, or convert any `Codable` type:
///
/// ```swift
/// let params: Value = ["to": ["ana@example.com"], "urgent": true]
/// let email = try params.decode(Email.self)
/// ```
///
/// Types survive the trip exactly: `true` is not `1`, and `1` is not `1.0`.
public enum Value: Hashable, Sendable {
    case null
    case bool(Bool)
    case integer(Int64)
    case double(Double)
    case string(String)
    case bytes(Data)
    case array([Value])
    case dictionary([String: Value])

    /// The Boolean, or nil for any other type.
    public var bool: Bool? { if case .bool(let value) = self { value } else { nil } }
    /// The integer, or nil for any other type.
    public var integer: Int64? { if case .integer(let value) = self { value } else { nil } }
    /// The double, or nil for any other type.
    public var double: Double? { if case .double(let value) = self { value } else { nil } }
    /// The string, or nil for any other type.
    public var string: String? { if case .string(let value) = self { value } else { nil } }
    /// The bytes, or nil for any other type.
    public var bytes: Data? { if case .bytes(let value) = self { value } else { nil } }
    /// The array, or nil for any other type.
    public var array: [Value]? { if case .array(let value) = self { value } else { nil } }
    /// The dictionary, or nil for any other type.
    public var dictionary: [String: Value]? { if case .dictionary(let value) = self { value } else { nil } }

    /// A dictionary's entry, or nil where there is none.
    public subscript(key: String) -> Value? { dictionary?[key] }

    /// An array's element, or nil where there is none.
    public subscript(index: Int) -> Value? { array.flatMap { $0.indices.contains(index) ? $0[index] : nil } }

    /// About what one item takes in memory, however short its encoding.
    package static var bytesPerItem: Int { 32 }

    package var number: Double? { double ?? integer.map(Double.init) }

    /// The type as an error message names it.
    package var typeName: String {
        switch self {
        case .null: "null"
        case .bool: "a boolean"
        case .integer: "an integer"
        case .double: "a double"
        case .string: "a string"
        case .bytes: "bytes"
        case .array: "an array"
        case .dictionary: "a dictionary"
        }
    }
}

extension Value: ExpressibleByBooleanLiteral, ExpressibleByIntegerLiteral, ExpressibleByFloatLiteral,
    ExpressibleByStringInterpolation, ExpressibleByArrayLiteral, ExpressibleByDictionaryLiteral
{
    public init(booleanLiteral value: Bool) { self = .bool(value) }
    public init(integerLiteral value: Int64) { self = .integer(value) }
    public init(floatLiteral value: Double) { self = .double(value) }
    public init(stringLiteral value: String) { self = .string(value) }
    public init(arrayLiteral elements: Value...) { self = .array(elements) }
    public init(dictionaryLiteral elements: (String, Value)...) {
        self = .dictionary(Dictionary(elements) { _, last in last })
    }
}
