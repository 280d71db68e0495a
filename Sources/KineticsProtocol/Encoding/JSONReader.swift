import FoundationEssentials
import KineticsModel

/// Reads JSON into a `Value` with Foundation's parser.
///
/// That parser reads 1.0 as an integer, rounds integers beyond 64 bits and drops repeated keys, all silently. A
/// survey of the tokens comes first, to mark doubles, count keys, and refuse oversized input before it is built.
package enum JSONReader {
    /// `source` is the subject of error messages, such as "The parameters". Files that people write allow comments.
    package static func read(_ bytes: [UInt8], source: String, allowComments: Bool = false) throws -> Value {
        let text = Array(try TextDecoder.text(from: bytes, source: source).utf8)
        var survey = JSONSurvey(text, allowComments: allowComments)
        do {
            try survey.run()
            let tree = try JSONDecoder().decode(Tree.self, from: Data(survey.marked))
            guard tree.keys == survey.keys else {
                let mayDifferInForm = text.contains { $0 >= 0x80 } || text.firstRange(of: #"\u"#.utf8) != nil
                let note =
                    " Keys that differ only in Unicode form, such as by a composed or a combining accent, are the same key."
                throw AppKineticsError(
                    .invalidArgument,
                    "an object has the same key twice. Remove one of them.\(mayDifferInForm ? note : "")")
            }
            return tree.value
        } catch let error as AppKineticsError where error.code == .invalidArgument {
            throw AppKineticsError(.invalidArgument, "\(source): \(error.message)")
        } catch is DecodingError {
            throw AppKineticsError(
                .invalidArgument,
                "\(source): not valid JSON\(JSONFault.describe(survey.text)). Check the quotes, commas and brackets.")
        }
    }
}

private struct Tree: Decodable {
    var value: Value
    var keys: Int = 0

    init(from decoder: any Decoder) throws {
        if let entries = try? decoder.container(keyedBy: PlainKey.self) {
            let mark = PlainKey(stringValue: JSONSurvey.doubleMark)
            if entries.contains(mark) {
                value = .double(try entries.decode(Double.self, forKey: mark))
                return
            }
            var dictionary: [String: Value] = [:]
            for key in entries.allKeys {
                let child = try entries.decode(Tree.self, forKey: key)
                dictionary[key.stringValue] = child.value
                keys += child.keys + 1
            }
            value = try Self.special(dictionary) ?? .dictionary(dictionary)
        } else if var elements = try? decoder.unkeyedContainer() {
            var array: [Value] = []
            while !elements.isAtEnd {
                let child = try elements.decode(Tree.self)
                array.append(child.value)
                keys += child.keys
            }
            value = .array(array)
        } else {
            let scalar = try decoder.singleValueContainer()
            value =
                scalar.decodeNil()
                ? .null
                : try (try? .integer(scalar.decode(Int64.self))) ?? (try? .bool(scalar.decode(Bool.self)))
                    ?? .string(scalar.decode(String.self))
        }
    }

    /// The spellings of what JSON has no type for.
    private static func special(_ dictionary: [String: Value]) throws -> Value? {
        guard dictionary.count == 1, let (key, content) = dictionary.first, let text = content.string else {
            return nil
        }
        if key == "$double", ["nan", "inf", "-inf"].contains(text) { return Double(text).map(Value.double) }
        guard key == "$base64" else { return nil }
        guard let data = Data(base64Encoded: Data(text.utf8.filter { $0 > 0x20 })) else {
            throw AppKineticsError(.invalidArgument, "a \"$base64\" value is not valid, padded Base64.")
        }
        return .bytes(data)
    }
}
