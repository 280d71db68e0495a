import KineticsModel

/// How Swift spells names and text.
///
/// A type's name starts with a capital and a member's never does, so that neither can hide the other.
enum SwiftSpelling {
    /// These are fine between backticks. Some are keywords only in certain places.
    private static let keywords: Set<String> = [
        "actor", "any", "as", "associatedtype", "async", "await", "borrow", "borrowing", "break", "case", "catch",
        "class", "consume", "consuming", "continue", "copy", "default", "defer", "deinit", "discard", "do", "each",
        "else", "enum", "extension", "fallthrough", "false", "fileprivate", "for", "func", "guard", "if", "import",
        "in", "inout", "internal", "is", "isolated", "let", "nil", "nonisolated", "operator", "precedencegroup",
        "private", "protocol", "public", "repeat", "rethrows", "return", "sending", "some", "static", "struct",
        "subscript", "super", "switch", "throw", "throws", "true", "try", "typealias", "unsafe", "var", "where",
        "while",
    ]

    static func typeName(_ name: Name) -> String {
        let text = name.words.map(capitalized).joined()
        return startsWithCapital(text) ? text : "Type" + text
    }

    /// Identifiers for the members of one type, ready to be written. `reserved` has the type's own members.
    static func memberNames(_ names: [Name], for originals: [String], reserved: Set<String>) -> [String] {
        // After a dot, the first two keep their meaning even between backticks.
        var scope = NameScope(reserved: reserved.union(["init", "self"]))
        return scope.claim(names.map(memberName), for: originals).map { keywords.contains($0) ? "`\($0)`" : $0 }
    }

    static func literal(_ text: String) -> String {
        text.stringLiteral { "\\u{\(String($0.value, radix: 16, uppercase: true))}" }
    }

    private static func memberName(_ name: Name) -> String {
        let text = name.words[0].lowercased() + name.words.dropFirst().map(capitalized).joined()
        let startsWithLetter = text.unicodeScalars.first?.properties.isXIDStart == true
        return startsWithLetter && !startsWithCapital(text) ? text : "_" + text
    }

    private static func capitalized(_ word: String) -> String {
        String(word.unicodeScalars.prefix(1)).uppercased() + String(word.unicodeScalars.dropFirst())
    }

    private static func startsWithCapital(_ text: String) -> Bool {
        text.unicodeScalars.first?.properties.isUppercase == true
    }
}

extension CodeWriter {
    mutating func comment(_ documentation: Documentation) {
        for text in documentation.lines {
            line(text.isEmpty ? "///" : "/// " + text)
        }
    }

    mutating func braces(_ opening: String, _ body: (inout CodeWriter) -> Void) {
        line(opening + " {")
        indented(body)
        line("}")
    }

    mutating func function(
        _ opening: String, _ parameters: [String], _ effects: String = "", _ body: (inout CodeWriter) -> Void
    ) {
        list(opening + "(", parameters, ")\(effects) {")
        indented(body)
        line("}")
    }
}
