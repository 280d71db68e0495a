import KineticsModel

/// A definition's text for people.
struct Documentation {
    private var paragraphs: [String] = []

    init(_ text: String) { add(text) }

    /// Takes the title and the description of a schema, a method, a topic or a whole definition.
    init(of entries: [String: Value]) {
        add(entries["title"]?.string)
        add(entries["description"]?.string)
    }

    mutating func add(_ text: String?, label: String = "") {
        guard let text = text?.trimmed, !text.isEmpty else { return }
        paragraphs.append(label + text)
    }

    /// No line holds anything that would end a comment's line, or change the order in which an editor shows it.
    var lines: [String] {
        guard !paragraphs.isEmpty else { return [] }
        let text = paragraphs.joined(separator: "\n\n")
        return text.split(omittingEmptySubsequences: false, whereSeparator: \.isNewline).map { line in
            let visible = line.unicodeScalars.filter { !$0.properties.isBidiControl || $0.isControl }
            return String(visible).printable
        }
    }
}
