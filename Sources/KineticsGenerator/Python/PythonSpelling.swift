import KineticsModel

/// How Python spells names and text.
///
/// A class's name starts with a capital and a member's never does, so that neither can hide the other. Only the support
/// code has names that start with an underscore.
enum PythonSpelling {
    /// Soft keywords, such as `match` and `type`, are fine as names.
    private static let keywords: Set<String> = [
        "and", "as", "assert", "async", "await", "break", "class", "continue", "def", "del", "elif", "else", "except",
        "finally", "for", "from", "global", "if", "import", "in", "is", "lambda", "nonlocal", "not", "or", "pass",
        "raise", "return", "try", "while", "with", "yield",
    ]
    /// A member would hide these from the rest of its class's body. Every class has an `mro`, which a dataclass would
    /// take for a field's default.
    private static let neededInClasses: Set<String> = [
        "abc", "appkinetics", "builtins", "classmethod", "dataclasses", "mro", "self",
    ]
    /// Python 3.11, the oldest that the package runs on, has this version of Unicode.
    private static let unicodeVersion: Int = 14

    static func className(_ name: Name) -> String {
        var text = ""
        for word in name.words {
            for (index, scalar) in word.unicodeScalars.enumerated() {
                text += spelling(of: scalar, asCapital: index == 0 || scalar.properties.isUppercase)
            }
        }
        return text.unicodeScalars.first?.properties.isUppercase == true ? text : "Type" + text
    }

    /// Identifiers for the members of one class. `reserved` has the class's own members.
    static func memberNames(_ names: [Name], for originals: [String], reserved: Set<String>) -> [String] {
        var scope = NameScope(reserved: reserved.union(keywords).union(neededInClasses))
        return scope.claim(names.map { snakeCase($0) }, for: originals)
    }

    /// Identifiers for an enum's members. In capitals, they are no keyword and nothing that `enum` or `str` defines.
    static func constantNames(for choices: [String]) -> [String] {
        var scope = NameScope(reserved: [])
        return scope.claim(choices.map { snakeCase(Name($0), inCapitals: true) }, for: choices)
    }

    static func snakeCase(_ name: Name, inCapitals: Bool = false) -> String {
        let words = name.words.map { $0.unicodeScalars.map { spelling(of: $0, asCapital: inCapitals) }.joined() }
        let text = words.joined(separator: "_")
        if text.unicodeScalars.first?.properties.isXIDStart == true { return text }
        return (inCapitals ? "N" : "n") + text
    }

    static func literal(_ text: String) -> String {
        text.stringLiteral { scalar in
            let digits = String(scalar.value, radix: 16)
            let (prefix, width) = scalar.value > 0xFFFF ? ("\\U", 8) : ("\\u", 4)
            return prefix + String(repeating: "0", count: width - digits.count) + digits
        }
    }

    /// A line that cannot end its docstring. Nor can it start with "#", which mypy would search for its settings.
    static func docstringLine(_ line: String) -> String {
        let scalars = Array(line.unicodeScalars)
        var text = ""
        for (index, scalar) in scalars.enumerated() {
            switch scalar {
            case "\\": text += "\\\\"
            case "\"" where index == scalars.count - 1 || scalars[index + 1] == "\"": text += "\\\""
            case "#" where index == 0: text += "\\x23"
            default: text.unicodeScalars.append(scalar)
            }
        }
        return text
    }

    /// A scalar that Python would refuse in a name, or take for another, is spelled by its number.
    private static func spelling(of scalar: Unicode.Scalar, asCapital: Bool) -> String {
        let small = scalar.properties.lowercaseMapping
        guard small.unicodeScalars.allSatisfy({ isAllowedInName($0) && isNormalized($0) }) else {
            return (asCapital ? "U" : "u") + String(scalar.value, radix: 16, uppercase: asCapital)
        }
        let capital = small.uppercased()
        return asCapital && capital.unicodeScalars.allSatisfy(isAllowedInName) ? capital : small
    }

    private static func isAllowedInName(_ scalar: Unicode.Scalar) -> Bool {
        guard let age = scalar.properties.age, age.major <= unicodeVersion else { return false }
        // The katakana middle dot is old, but names may hold it only since Unicode 15.1.
        return scalar.properties.isXIDContinue && scalar != "\u{30FB}"
    }

    /// Python compares names in the form NFKC. Swift can tell only whether that or case folding changes a scalar, so
    /// the two common letters that case folding alone changes are named here.
    private static func isNormalized(_ scalar: Unicode.Scalar) -> Bool {
        !scalar.properties.changesWhenNFKCCaseFolded || scalar == "ß" || scalar == "ς"
    }
}

extension CodeWriter {
    /// Python has two empty lines between the parts of a module.
    mutating func wideGap() {
        line("")
        line("")
    }

    mutating func docstring(_ documentation: Documentation) {
        let quotes = "\"\"\""
        let texts = documentation.lines.map(PythonSpelling.docstringLine)
        guard let first = texts.first else { return }
        guard texts.count > 1 else { return line(quotes + first + quotes) }
        line(quotes + first)
        for text in texts.dropFirst() {
            line(text)
        }
        line(quotes)
    }

    mutating func pythonClass(_ head: String, _ documentation: Documentation, _ body: (inout CodeWriter) -> Void) {
        line("class \(head):")
        indented { out in
            out.docstring(documentation)
            out.gap()
            body(&out)
        }
    }

    mutating func pythonFunction(
        _ opening: String, _ parameters: [String], returning type: String, _ body: (inout CodeWriter) -> Void
    ) {
        list(opening + "(", parameters, ") -> \(type):")
        indented(body)
    }
}
