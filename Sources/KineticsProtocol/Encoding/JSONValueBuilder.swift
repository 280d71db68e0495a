import CRapidJSON
import FoundationEssentials
import KineticsModel

/// Builds a `Value` from the parser's tokens. It stops the parser at the first token that is past a limit, or that
/// a `Value` cannot hold exactly.
struct JSONValueBuilder {
    /// An array or object that has not been closed yet. `key` is set only in an object.
    private struct Container {
        var elements: [Value] = []
        var entries: [String: Value] = [:]
        var key: String?
    }

    private static let numberOutOfRange: AppKineticsError = AppKineticsError(
        .invalidArgument, "a number is too large or too small for a double. Write it as a string.")

    private(set) var root: Value = .null
    private(set) var refusal: (any Error)?
    private var open: [Container] = []
    private var budget: ValueBudget = ValueBudget()
    private let envelopeDepth: Int

    init(envelopeDepth: Int) { self.envelopeDepth = envelopeDepth }

    /// Returns false, and sets `refusal`, if the parser must stop. An error cannot be thrown through C.
    mutating func accept(_ token: JSONToken, text: UnsafeRawBufferPointer) -> Bool {
        do {
            switch token {
            case .null: try add(.null)
            case .true: try add(.bool(true))
            case .false: try add(.bool(false))
            case .number: try add(Self.number(text))
            case .string: try add(.string(Self.string(text)))
            case .key: try setKey(Self.string(text))
            case .objectStart, .arrayStart:
                // Bytes are spelled as an object, so the text may be one level deeper than its value.
                try ValueBudget.checkDepth(open.count - envelopeDepth)
                open.append(Container())
            case .objectEnd: try add(Self.object(open.removeLast().entries))
            case .arrayEnd: try add(.array(open.removeLast().elements))
            }
            return true
        } catch {
            refusal = error
            return false
        }
    }

    private mutating func add(_ value: Value) throws {
        try budget.countItems(1)
        if open.isEmpty {
            root = value
        } else if let key = open[open.count - 1].key {
            open[open.count - 1].entries[key] = value
        } else {
            open[open.count - 1].elements.append(value)
        }
    }

    private mutating func setKey(_ key: String) throws {
        if let earlier = open[open.count - 1].entries.index(forKey: key) {
            var message = "an object has the key \(key.quoted) twice. Remove one of them."
            if !open[open.count - 1].entries[earlier].key.utf8.elementsEqual(key.utf8) {
                message +=
                    " Keys that differ only in Unicode form, such as by a composed or a combining accent, are the same key."
            }
            throw AppKineticsError(.invalidArgument, message)
        }
        open[open.count - 1].key = key
    }

    private static func string(_ text: UnsafeRawBufferPointer) throws -> String {
        guard let string = String(validating: text.assumingMemoryBound(to: UInt8.self), as: UTF8.self) else {
            throw AppKineticsError(
                .invalidArgument, "a \\u escape is half of a surrogate pair. Add the other half, or remove it.")
        }
        return string
    }

    /// A number with a fraction or an exponent is a double, and any other is an integer.
    private static func number(_ text: UnsafeRawBufferPointer) throws -> Value {
        let spelling = String(decoding: text, as: UTF8.self)
        if let integer = Int64(spelling) { return .integer(integer) }
        guard text.contains(where: ".eE".utf8.contains) else {
            throw AppKineticsError(
                .invalidArgument,
                "an integer does not fit 64 signed bits. Write it as a string, or add \".0\" for a double.")
        }
        guard let double = Double(spelling), double.isFinite else { throw numberOutOfRange }
        if double == 0 {
            let significand = text.prefix { !"eE".utf8.contains($0) }
            guard significand.allSatisfy("-0.".utf8.contains) else { throw numberOutOfRange }
        }
        return .double(double)
    }

    /// An object with the one key "$double" or "$base64" spells a value that JSON has no type for.
    private static func object(_ entries: [String: Value]) throws -> Value {
        guard entries.count == 1 else { return .dictionary(entries) }
        if let text = entries["$double"]?.string, ["nan", "inf", "-inf"].contains(text), let double = Double(text) {
            return .double(double)
        }
        guard let text = entries["$base64"]?.string else { return .dictionary(entries) }
        guard
            let data = Data(base64Encoded: text)
                ?? Data(base64Encoded: Data(text.utf8.filter { $0 > UInt8(ascii: " ") }))
        else {
            throw AppKineticsError(.invalidArgument, "a \"$base64\" value is not valid, padded Base64.")
        }
        return .bytes(data)
    }
}
