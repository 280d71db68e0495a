import FoundationEssentials

extension Value {
    /// Converts to any `Decodable` type, or throws `invalidParams` naming the field that does not fit.
    public func decode<Target: Decodable>(_ type: Target.Type = Target.self) throws -> Target {
        do {
            return try ValueDecoder(value: self, codingPath: []).decode(type)
        } catch let error as DecodingError {
            throw AppKineticsError(.invalidParams, Self.explain(error))
        }
    }

    /// Names the field and never its content, which may be confidential.
    private static func explain(_ error: DecodingError) -> String {
        switch error {
        case .keyNotFound(let key, let context): "\((context.codingPath + [key]).field) is missing."
        case .typeMismatch(_, let context), .valueNotFound(_, let context):
            "\(context.codingPath.field) \(context.debugDescription)"
        case .dataCorrupted(let context): "\(context.codingPath.field) does not hold an allowed value."
        @unknown default: "The parameters do not fit the type."
        }
    }
}

struct ValueDecoder: Decoder, SingleValueDecodingContainer {
    let value: Value
    let codingPath: [any CodingKey]
    var userInfo: [CodingUserInfoKey: Any] { [:] }

    func container<Key: CodingKey>(keyedBy type: Key.Type) throws -> KeyedDecodingContainer<Key> {
        KeyedDecodingContainer(Entries(entries: try expect(value.dictionary, "a dictionary"), codingPath: codingPath))
    }

    func unkeyedContainer() throws -> any UnkeyedDecodingContainer {
        Elements(elements: try expect(value.array, "an array"), codingPath: codingPath)
    }

    func singleValueContainer() -> any SingleValueDecodingContainer { self }

    func decodeNil() -> Bool { value == .null }

    func decode<Target: Decodable>(_ type: Target.Type) throws -> Target {
        switch type {
        case is String.Type: try expect(value.string as? Target, "a string")
        case is Bool.Type: try expect(value.bool as? Target, "a boolean")
        case is Value.Type: try expect(value as? Target, "a value")
        case is Data.Type: try expect(value.bytes as? Target, "bytes")
        case is Double.Type: try expect(value.number as? Target, "a number")
        case is Float.Type: try expect(value.number.map(Float.init) as? Target, "a number")
        case is Date.Type:
            try convert(
                expect(value.string, "an ISO 8601 date"),
                to: "an ISO 8601 date with a time and a zone, such as 2030-01-31T09:00:00Z"
            ) { ISO8601.date(from: $0) as? Target }
        case is URL.Type:
            try convert(expect(value.string, "a URL"), to: "a well-formed URL") { URL(string: $0) as? Target }
        default: try decodeIfInteger(type) ?? Target(from: self)
        }
    }

    private func decodeIfInteger<Target>(_ type: Target.Type) throws -> Target? {
        guard let integer = integerType(type) else { return nil }
        return try convert(expect(value.integer, "an integer that fits \(type)"), to: "an integer that fits \(type)") {
            integer.init(exactly: $0) as? Target
        }
    }

    /// Converts a value that is known to have the right type, so its error does not name the type that was found.
    private func convert<Content, Wanted>(
        _ content: Content, to wanted: @autoclosure () -> String, with conversion: (Content) -> Wanted?
    ) throws -> Wanted {
        guard let converted = conversion(content) else {
            let complaint = "must be \(wanted())."
            throw DecodingError.typeMismatch(Wanted.self, .init(codingPath: codingPath, debugDescription: complaint))
        }
        return converted
    }

    private func expect<Wanted>(_ found: Wanted?, _ wanted: @autoclosure () -> String) throws -> Wanted {
        guard let found else {
            let complaint = "must be \(wanted()), but is \(value.typeName)."
            throw DecodingError.typeMismatch(Wanted.self, .init(codingPath: codingPath, debugDescription: complaint))
        }
        return found
    }
}

private struct Entries<Key: CodingKey>: KeyedDecodingContainerProtocol {
    let entries: [String: Value]
    let codingPath: [any CodingKey]
    var allKeys: [Key] { entries.keys.compactMap(Key.init) }

    func contains(_ key: Key) -> Bool { entries[key.stringValue] != nil }
    func decodeNil(forKey key: Key) throws -> Bool { try entry(key).decodeNil() }
    func decode<Target: Decodable>(_ type: Target.Type, forKey key: Key) throws -> Target {
        try entry(key).decode(type)
    }
    func nestedContainer<Nested: CodingKey>(keyedBy type: Nested.Type, forKey key: Key) throws
        -> KeyedDecodingContainer<Nested>
    {
        try entry(key).container(keyedBy: type)
    }
    func nestedUnkeyedContainer(forKey key: Key) throws -> any UnkeyedDecodingContainer {
        try entry(key).unkeyedContainer()
    }
    func superDecoder() throws -> any Decoder { try entry(PlainKey(stringValue: "super")) }
    func superDecoder(forKey key: Key) throws -> any Decoder { try entry(key) }

    private func entry(_ key: any CodingKey) throws -> ValueDecoder {
        guard let value = entries[key.stringValue] else {
            throw DecodingError.keyNotFound(key, .init(codingPath: codingPath, debugDescription: "is missing."))
        }
        return ValueDecoder(value: value, codingPath: codingPath + [key])
    }
}

private struct Elements: UnkeyedDecodingContainer {
    let elements: [Value]
    let codingPath: [any CodingKey]
    var currentIndex: Int = 0
    var count: Int? { elements.count }
    var isAtEnd: Bool { currentIndex == elements.count }

    mutating func decodeNil() throws -> Bool {
        guard try peek().decodeNil() else { return false }
        currentIndex += 1
        return true
    }
    mutating func decode<Target: Decodable>(_ type: Target.Type) throws -> Target { try next { try $0.decode(type) } }
    mutating func nestedContainer<Nested: CodingKey>(keyedBy type: Nested.Type) throws -> KeyedDecodingContainer<Nested>
    {
        try next { try $0.container(keyedBy: type) }
    }
    mutating func nestedUnkeyedContainer() throws -> any UnkeyedDecodingContainer {
        try next { try $0.unkeyedContainer() }
    }
    mutating func superDecoder() throws -> any Decoder { try next { $0 } }

    private func peek() throws -> ValueDecoder {
        let path = codingPath + [PlainKey(intValue: currentIndex)]
        guard !isAtEnd else {
            throw DecodingError.valueNotFound(Value.self, .init(codingPath: path, debugDescription: "is missing."))
        }
        return ValueDecoder(value: elements[currentIndex], codingPath: path)
    }

    /// Moves on only after success, so that a caller may try another type.
    private mutating func next<Decoded>(_ read: (ValueDecoder) throws -> Decoded) throws -> Decoded {
        let decoded = try read(peek())
        currentIndex += 1
        return decoded
    }
}

/// Nil unless it is a fixed-width integer. The first cast of a type to a protocol searches the whole program, which
/// for all the broker's messages would be a tenth of a command's time. So types that hold references are ruled out first.
func integerType<Candidate>(_ type: Candidate.Type) -> (any FixedWidthInteger.Type)? {
    _isPOD(type) ? type as? any FixedWidthInteger.Type : nil
}
