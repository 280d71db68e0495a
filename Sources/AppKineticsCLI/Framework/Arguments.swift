import KineticsModel

/// A command line that fits its verb.
struct Arguments: Sendable {
    let operands: [String]
    let values: [String: [String]]
    /// For an option whose meaning depends on the one before it.
    let optionsInOrder: [(name: String, value: String)]
    let command: [String]?

    /// A required operand.
    subscript(index: Int) -> String { operands[index] }

    func optional(_ index: Int) -> String? { operands.dropFirst(index).first }
    func has(_ name: String) -> Bool { values[name] != nil }
    func value(_ name: String) -> String? { values[name]?.first }
    func required(_ name: String) -> String { value(name) ?? "" }
    /// Nil where the option was not given at all.
    func all(_ name: String) -> [String]? { values[name] }

    func seconds(_ name: String) throws -> Duration? {
        try value(name).map { text in
            guard let seconds = Double(text), seconds >= 0, seconds < 1e9 else {
                throw UsageError("\(name) needs a number of seconds, not \(text.quoted).")
            }
            return .seconds(seconds)
        }
    }

    /// A number of seconds, or a number with a unit.
    func duration(_ name: String) throws -> Duration? {
        try value(name).map { text in
            guard let duration = Duration(spelled: Double(text) == nil ? text : text + "s") else {
                throw UsageError("\(name) needs a duration such as 90m, 12h or 7d, not \(text.quoted).")
            }
            return duration
        }
    }
}

extension Duration {
    private static let units: [String: Double] = ["s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400]

    /// Reads a number with its unit, such as "90m".
    init?(spelled text: String) {
        let number = text.prefix { !$0.isLetter }
        guard let unit = Self.units[String(text.dropFirst(number.count))], let count = Double(String(number).trimmed),
            (0..<1e11).contains(count * unit)
        else { return nil }
        self = .seconds(count * unit)
    }
}
