import FoundationEssentials

extension Value {
    /// Converts any `Encodable` value. `Data` becomes bytes, and `Date` and `URL` become strings.
    public init(encoding source: some Encodable) throws {
        let encoder = ValueEncoder(codingPath: [])
        try encoder.encode(source)
        self = encoder.value
    }
}

/// One node of the tree being built. Containers hold nodes, since nested ones are filled after they are added.
private final class ValueEncoder: Encoder, SingleValueEncodingContainer {
    let codingPath: [any CodingKey]
    var userInfo: [CodingUserInfoKey: Any] { [:] }
    var leaf: Value?
    var elements: [ValueEncoder]?
    var entries: [String: ValueEncoder] = [:]

    init(codingPath: [any CodingKey]) { self.codingPath = codingPath }

    var value: Value { leaf ?? elements.map { .array($0.map(\.value)) } ?? .dictionary(entries.mapValues(\.value)) }

    func container<Key: CodingKey>(keyedBy type: Key.Type) -> KeyedEncodingContainer<Key> {
        KeyedEncodingContainer(Entries(node: self))
    }

    func unkeyedContainer() -> any UnkeyedEncodingContainer {
        elements = elements ?? []
        return Elements(node: self)
    }

    func singleValueContainer() -> any SingleValueEncodingContainer { self }

    func encodeNil() { leaf = .null }

    func encode<Source: Encodable>(_ source: Source) throws {
        // Types are compared before casting: a failed cast is slow, and a successful one unwraps optionals.
        switch Source.self {
        case is String.Type: leaf = (source as? String).map(Value.string)
        case is Bool.Type: leaf = (source as? Bool).map(Value.bool)
        case is Value.Type: leaf = source as? Value
        case is Data.Type: leaf = (source as? Data).map(Value.bytes)
        case is Double.Type: leaf = (source as? Double).map(Value.double)
        case is Float.Type: leaf = (source as? Float).map { .double(Double($0)) }
        case is Date.Type: leaf = (source as? Date).map { .string(ISO8601.string(from: $0)) }
        case is URL.Type: leaf = (source as? URL).map { .string($0.absoluteString) }
        case _ where integerType(Source.self) != nil:
            guard let integer = (source as? any FixedWidthInteger).flatMap({ Int64(exactly: $0) }) else {
                throw AppKineticsError(.invalidParams, "\(codingPath.field) does not fit a signed 64-bit integer.")
            }
            leaf = .integer(integer)
        default: try source.encode(to: self)
        }
    }

    func entry(_ key: any CodingKey) -> ValueEncoder {
        let node = entries[key.stringValue] ?? ValueEncoder(codingPath: codingPath + [key])
        entries[key.stringValue] = node
        return node
    }

    func appendElement() -> ValueEncoder {
        let node = ValueEncoder(codingPath: codingPath + [PlainKey(intValue: elements?.count ?? 0)])
        elements?.append(node)
        return node
    }
}

private struct Entries<Key: CodingKey>: KeyedEncodingContainerProtocol {
    let node: ValueEncoder
    var codingPath: [any CodingKey] { node.codingPath }

    func encodeNil(forKey key: Key) { node.entry(key).encodeNil() }
    func encode(_ source: some Encodable, forKey key: Key) throws { try node.entry(key).encode(source) }
    func nestedContainer<Nested: CodingKey>(keyedBy type: Nested.Type, forKey key: Key) -> KeyedEncodingContainer<
        Nested
    > {
        node.entry(key).container(keyedBy: type)
    }
    func nestedUnkeyedContainer(forKey key: Key) -> any UnkeyedEncodingContainer { node.entry(key).unkeyedContainer() }
    func superEncoder() -> any Encoder { node.entry(PlainKey(stringValue: "super")) }
    func superEncoder(forKey key: Key) -> any Encoder { node.entry(key) }
}

private struct Elements: UnkeyedEncodingContainer {
    let node: ValueEncoder
    var codingPath: [any CodingKey] { node.codingPath }
    var count: Int { node.elements?.count ?? 0 }

    func encodeNil() { node.appendElement().encodeNil() }
    func encode(_ source: some Encodable) throws { try node.appendElement().encode(source) }
    func nestedContainer<Nested: CodingKey>(keyedBy type: Nested.Type) -> KeyedEncodingContainer<Nested> {
        node.appendElement().container(keyedBy: type)
    }
    func nestedUnkeyedContainer() -> any UnkeyedEncodingContainer { node.appendElement().unkeyedContainer() }
    func superEncoder() -> any Encoder { node.appendElement() }
}
