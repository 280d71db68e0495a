import FoundationEssentials
import KineticsModel
import KineticsSystem

/// What a verb produced: one value, and how it reads for people.
struct Output: Sendable {
    /// For verbs that have written their output themselves.
    static let none: Output = Output(json: nil, text: nil)

    let json: Value?
    let text: String?
    var status: Int32 = 0

    init(json: Value?, text: String?) {
        self.json = json
        self.text = text
    }

    init(encoding source: some Encodable, text: String?) throws {
        self.init(json: try Value(encoding: source), text: text)
    }

    /// JSON whether or not it was asked for.
    static func alwaysJSON(_ value: Value, indented: Bool = false) -> Output {
        Output(json: value, text: value.json(indented: indented))
    }

    func write(asJSON: Bool) throws {
        guard let line = asJSON ? json?.description : text else { return }
        try StandardOutput.writeBlocking(Array(line.utf8) + [0x0A])
    }
}

enum Table {
    /// Aligns the columns. Cells are data, so their control characters are escaped.
    static func render(_ rows: [[String]]) -> String {
        let cells = rows.map { $0.map(\.printable) }
        let widths = (0..<(cells.map(\.count).max() ?? 0)).map { column in
            cells.map { $0.dropFirst(column).first?.count ?? 0 }.max() ?? 0
        }
        return cells.map { row in
            let line = zip(row, widths).map { $0 + String(repeating: " ", count: $1 - $0.count) }.joined(
                separator: "  ")
            return String(line.reversed().drop { $0 == " " }.reversed())
        }.joined(separator: "\n")
    }

    /// A table under its header, or `empty` where there are no rows.
    static func render(header: [String], _ rows: [[String]], empty: String) -> String {
        rows.isEmpty ? empty : render([header] + rows)
    }
}

extension Sequence {
    /// A list for one cell of a table.
    var cell: String {
        let text = map { "\($0)" }.joined(separator: ", ")
        return text.isEmpty ? "-" : text
    }
}

extension Date {
    /// In UTC and to the second, for people.
    var cell: String { ISO8601.string(from: self).prefix(19) + "Z" }
}

/// Standard error.
enum Console {
    static func say(_ message: String) {
        let lines = message.fields(separatedBy: "\n", keepingEmpty: true).map(\.printable)
        try? Descriptor.standardError.write(Array("appkinetics: \(lines.joined(separator: "\n"))\n".utf8))
    }
}
