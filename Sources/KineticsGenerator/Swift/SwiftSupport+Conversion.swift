/// Conversion between generated types and `Value`. `Codable` would not do: it cannot tell a null field from a missing
/// one without code for each, and it drops the fields that a type does not know.
extension SwiftSupport {
    static let conversion: String = #"""
        /// A type that stands for a schema of the definition.
        public protocol WireConvertible: Sendable {
            /// Throws a `Mismatch` for a value that does not have the type's shape.
            init(wireValue: Value) throws
            var wireValue: Value { get }
        }

        /// Another app sent a value that does not have the type which the definition gives it.
        public struct Mismatch: Swift.Error, Hashable, CustomStringConvertible {
            /// Where in the value, as in `.notes[2].title`. It is empty for the whole.
            public fileprivate(set) var path: String = ""
            public let problem: String

            public var description: String {
                "The value\(path.isEmpty ? "" : " at " + path) \(problem). "
                    + "Check that both apps follow the same definition of \(serviceID)@\(serviceVersion)."
            }
        }

        fileprivate struct Coding<Content>: Sendable {
            let encode: @Sendable (Content) -> Value
            let decode: @Sendable (Value) throws -> Content

            var array: Coding<[Content]> {
                Coding<[Content]>(
                    encode: { .array($0.map(encode)) },
                    decode: { value in
                        guard let values = value.array else { throw Mismatch(problem: "must be an array") }
                        return try values.indices.map { try part(values[$0], at: "[\($0)]") }
                    })
            }

            var nullable: Coding<Content?> {
                Coding<Content?>(encode: { $0.map(encode) ?? .null }, decode: { try $0 == .null ? nil : decode($0) })
            }

            func part(_ value: Value, at step: @autoclosure () -> String) throws -> Content {
                do {
                    return try decode(value)
                } catch var mismatch as Mismatch {
                    mismatch.path = step() + mismatch.path
                    throw mismatch
                }
            }

            /// As a whole message, null also stands for an object with no fields.
            func message(_ value: Value) throws -> Content {
                do {
                    return try decode(value)
                } catch is Mismatch where value == .null {
                    return try decode(.dictionary([:]))
                }
            }

            func parameters(of request: Request) throws -> Content {
                do {
                    return try message(request.params)
                } catch let mismatch as Mismatch {
                    throw AppKinetics.AppKineticsError(
                        .invalidParams, "The request does not fit \(request.method). \(mismatch)")
                }
            }
        }
        """#

    static let fields: String = """
        fileprivate struct Fields {
            var entries: [String: Value]

            init(entries: [String: Value]) { self.entries = entries }

            init(reading value: Value) throws { entries = try Wire.dictionary.decode(value) }

            mutating func take<Content>(_ key: String, _ coding: Coding<Content>) throws -> Content {
                guard let content = try takeIfPresent(key, coding) else {
                    throw Mismatch(path: "." + key, problem: "is missing")
                }
                return content
            }

            mutating func takeIfPresent<Content>(_ key: String, _ coding: Coding<Content>) throws -> Content? {
                try entries.removeValue(forKey: key).map { try coding.part($0, at: "." + key) }
            }

            func checkNoneIsLeft() throws {
                guard entries.isEmpty else { throw Mismatch(problem: "has a field that the definition does not allow") }
            }

            mutating func put<Content>(_ key: String, _ coding: Coding<Content>, _ content: Content) {
                entries[key] = coding.encode(content)
            }

            mutating func putIfPresent<Content>(_ key: String, _ coding: Coding<Content>, _ content: Content?) {
                entries[key] = content.map(coding.encode)
            }
        }
        """

    static let codings: String = #"""
        static let value: Coding<Value> = Coding(encode: { $0 }, decode: { $0 })
        static let bool: Coding<Bool> = plain("a boolean", { .bool($0) }, { $0.bool })
        static let int: Coding<Int> = plain("an integer", { .integer(Int64($0)) }, { $0.integer.map { Int($0) } })
        static let double: Coding<Double> = plain("a number", { .double($0) }, { number(in: $0) })
        static let string: Coding<String> = plain("a string", { .string($0) }, { $0.string })
        static let dictionary: Coding<[String: Value]> = plain("an object", { .dictionary($0) }, { $0.dictionary })

        static func declared<Content: WireConvertible>(_ type: Content.Type) -> Coding<Content> {
            Coding(encode: { $0.wireValue }, decode: { try Content(wireValue: $0) })
        }

        static func choice<Content: RawRepresentable<String>>(_ value: Value) throws -> Content {
            guard let choice = Content(rawValue: try string.decode(value)) else {
                throw Mismatch(problem: "is not one of the definition's choices")
            }
            return choice
        }

        private static func number(in value: Value) -> Double? {
            guard let integer = value.integer else { return value.double }
            return Double(integer)
        }

        private static func plain<Content>(
            _ kind: String,
            _ encode: @escaping @Sendable (Content) -> Value,
            _ read: @escaping @Sendable (Value) -> Content?
        ) -> Coding<Content> {
            Coding(encode: encode) { value in
                guard let content = read(value) else { throw Mismatch(problem: "must be " + kind) }
                return content
            }
        }
        """#

    static let dataCoding: String = #"static let data: Coding<Data> = plain("bytes", { .bytes($0) }, { $0.bytes })"#
}
