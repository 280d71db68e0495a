import KineticsModel

/// Expands `$(NAME)` and `${NAME}` as Xcode does, with its modifiers and with references inside references.
package struct BuildSettings {
    package static let bundleIDVariable: String = "PRODUCT_BUNDLE_IDENTIFIER"
    private static let deepestNesting: Int = 16
    private static let longestResult: Int = 4096

    private let values: [String: String]

    package init(_ values: [String: String]) { self.values = values }

    func expand(_ text: String) throws -> String {
        var rest = text[...]
        return try expand(&rest, until: nil, depth: 0)
    }

    private func expand(_ rest: inout Substring, until closing: Character?, depth: Int) throws -> String {
        guard depth < Self.deepestNesting else {
            throw Self.problem("A variable refers to itself. Check the --set values.")
        }
        var result = ""
        while let character = rest.popFirst() {
            if character == closing { return result }
            if character == "$", let opening = rest.first, opening == "(" || opening == "{" {
                rest.removeFirst()
                result += try resolve(
                    expand(&rest, until: opening == "(" ? ")" : "}", depth: depth + 1), depth: depth + 1)
            } else {
                result.append(character)
            }
            guard result.utf8.count <= Self.longestResult else { throw Self.problem("It is too long.") }
        }
        if let closing { throw Self.problem("A variable lacks its closing \"\(closing)\".") }
        return result
    }

    private func resolve(_ reference: String, depth: Int) throws -> String {
        let parts = reference.fields(separatedBy: ":", keepingEmpty: true).map(\.trimmed)
        let name = parts[0]
        let modifiers = parts.dropFirst()
        let fallback = modifiers.first { $0.hasPrefix("default=") }.map { String($0.dropFirst("default=".count)) }
        // The default stands in for an empty value as well as for a missing one.
        let given = values[name]
        guard let value = given?.isEmpty == false ? given : fallback ?? given else {
            let flag = name == Self.bundleIDVariable ? "--bundle-id ID" : "--set \(name.printable)=VALUE"
            throw Self.problem("It uses the variable \(name.quoted), which has no value. Pass: \(flag)")
        }
        var raw = value[...]
        return try modifiers.reduce(expand(&raw, until: nil, depth: depth)) { try Self.apply($1, to: $0) }
    }

    private static func apply(_ modifier: String, to text: String) throws -> String {
        // As in Xcode, each character that may not stand in its place is replaced, and so is a leading digit.
        func identifier(filler: Character, allowsUnicode: Bool = false) -> String {
            String(
                text.enumerated().map { index, character in
                    let fits = character.isLetter || (character.isNumber && index > 0)
                    return fits && (character.isASCII || allowsUnicode) ? character : filler
                })
        }
        switch modifier {
        case "rfc1034identifier": return identifier(filler: "-")
        case "identifier": return identifier(filler: "_")
        case "c99extidentifier": return identifier(filler: "_", allowsUnicode: true)
        case "lower": return text.lowercased()
        case "upper": return text.uppercased()
        case _ where modifier.hasPrefix("default="): return text
        default:
            throw problem(
                "The modifier \(modifier.quoted) is not known. Use: rfc1034identifier, identifier, c99extidentifier, lower, upper or default=."
            )
        }
    }

    private static func problem(_ message: String) -> AppKineticsError { AppKineticsError(.invalidArgument, message) }
}
