import KineticsModel

/// Gathers indented lines of code.
struct CodeWriter {
    private static let width: Int = 120
    private static let step: String = "    "

    private(set) var text: String = ""
    private var margin: String = ""
    private var isAtStartOfBlock: Bool = true

    mutating func line(_ line: String) {
        text += line.isEmpty ? "\n" : margin + line + "\n"
        isAtStartOfBlock = false
    }

    mutating func lines(_ lines: String) {
        for text in lines.fields(separatedBy: "\n", keepingEmpty: true) {
            line(text)
        }
    }

    /// An empty line, unless a block has just begun.
    mutating func gap() {
        if !isAtStartOfBlock { line("") }
    }

    /// A list between two texts, on one line if it fits and otherwise with a line for each element.
    mutating func list(_ opening: String, _ elements: [String], _ closing: String) {
        let whole = opening + elements.joined(separator: ", ") + closing
        guard margin.utf8.count + whole.utf8.count > Self.width, !elements.isEmpty else { return line(whole) }
        line(opening)
        for (index, element) in elements.enumerated() {
            line(Self.step + element + (index < elements.count - 1 ? "," : ""))
        }
        line(closing)
    }

    mutating func indented(_ body: (inout CodeWriter) -> Void) {
        margin += Self.step
        isAtStartOfBlock = true
        body(&self)
        margin.removeLast(Self.step.count)
    }
}
