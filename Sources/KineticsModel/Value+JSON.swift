import FoundationEssentials

// JSONEncoder prints 1.0 as 1 and leaves C1 controls for the terminal to obey, so output is written here.
extension Value: CustomStringConvertible {
    /// The value as one line of JSON, with keys in order.
    ///
    /// Bytes are `{"$base64": "..."}`. A double that JSON cannot hold is `{"$double": "nan"}`, `"inf"` or `"-inf"`.
    public var description: String { json(indented: false) }

    package func json(indented: Bool) -> String {
        var text = ""
        write(to: &text, margin: indented ? "\n" : nil)
        return text
    }

    package func appendJSON(to text: inout String) { write(to: &text, margin: nil) }

    private func write(to text: inout String, margin: String?) {
        let inner = margin.map { $0 + "  " }
        switch self {
        case .null: text += "null"
        case .bool(let value): text += String(value)
        case .integer(let value): text += String(value)
        case .double(let value):
            text += value.isFinite ? String(value) : #"{"$double":"\#(value.isNaN ? "nan" : String(value))"}"#
        case .string(let value): Self.write(value, to: &text)
        case .bytes(let value): text += #"{"$base64":"\#(value.base64EncodedString())"}"#
        case .array(let elements):
            text += "["
            for (index, element) in elements.enumerated() {
                text += (index > 0 ? "," : "") + (inner ?? "")
                element.write(to: &text, margin: inner)
            }
            text += (elements.isEmpty ? "" : margin ?? "") + "]"
        case .dictionary(let entries):
            text += "{"
            for (index, entry) in entries.sorted(by: { $0.key < $1.key }).enumerated() {
                text += (index > 0 ? "," : "") + (inner ?? "")
                Self.write(entry.key, to: &text)
                text += margin == nil ? ":" : ": "
                entry.value.write(to: &text, margin: inner)
            }
            text += (entries.isEmpty ? "" : margin ?? "") + "}"
        }
    }

    private static func write(_ string: String, to text: inout String) {
        text += "\""
        defer { text += "\"" }
        let isPlain = string.utf8.allSatisfy { (0x20..<0x7F).contains($0) && $0 != 0x22 && $0 != 0x5C }
        guard !isPlain else {
            text += string
            return
        }
        for scalar in string.unicodeScalars {
            switch scalar {
            case "\"": text += "\\\""
            case "\\": text += "\\\\"
            case _ where scalar.isControl: text += scalar.escaped
            default: text.unicodeScalars.append(scalar)
            }
        }
    }
}
