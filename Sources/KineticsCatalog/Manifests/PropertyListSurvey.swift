import KineticsModel
import KineticsProtocol

/// One pass over the tags of an XML property list, for what Foundation's parser leaves out: that one recurses without
/// a limit, keeps the last of two equal keys in silence, and counts lines wrongly on Linux.
struct PropertyListSurvey {
    struct RepeatedKey {
        let name: String
        let firstLine: Int
        let line: Int
    }

    private struct Element {
        let name: String
        let line: Int
        /// The line of each key that it has had so far.
        var keys: [String: Int] = [:]
    }

    private static let containers: [String] = ["plist", "dict", "array"]
    private static let leaves: [String] = ["key", "string", "integer", "real", "date", "data", "true", "false"]
    /// How each kind of markup other than a tag starts and ends.
    private static let otherMarkup: [(start: String, end: String)] = [
        ("<!--", "-->"), ("<![CDATA[", "]]>"), ("<?", "?>"), ("<!", ">"),
    ]

    private(set) var repeatedKeys: [RepeatedKey] = []
    /// The first thing that is out of place, with its line. It explains a refusal, and causes none.
    private(set) var fault: String?
    private var rest: ArraySlice<UInt8>
    private var line: Int = 1
    private var open: [Element] = []

    init(_ xml: [UInt8]) throws {
        rest = xml[...]
        while !rest.isEmpty {
            let text = readText()
            if let markup = Self.otherMarkup.first(where: { rest.starts(with: $0.start.utf8) }) {
                take(markup.start.utf8.count)
                take(through: markup.end)
            } else if !rest.isEmpty {
                try readTag(after: text)
            }
        }
        if let unclosed = open.last { note("<\(unclosed.name)> is never closed", at: unclosed.line) }
    }

    private mutating func readText() -> ArraySlice<UInt8> {
        take(rest.prefix { $0 <= 0x20 }.count)
        let start = line
        let text = take(rest.prefix { $0 != UInt8(ascii: "<") }.count)
        guard !text.isEmpty, open.last.map({ Self.containers.contains($0.name) }) ?? true else { return text }
        if text.first == UInt8(ascii: "#") {
            let directive = String(decoding: text.prefix { $0 > 0x20 }, as: UTF8.self)
            note("\(directive.quoted) is for Xcode's preprocessor. Use the Info.plist of the built app", at: start)
        } else {
            note("there is text outside any value", at: start)
        }
        return text
    }

    private mutating func readTag(after text: ArraySlice<UInt8>) throws {
        let start = line
        let tag = take(through: ">").dropFirst()
        let isClosing = tag.first == UInt8(ascii: "/")
        let spelling = tag.dropFirst(isClosing ? 1 : 0).prefix { $0 > 0x20 && !"/>".utf8.contains($0) }
        let name = String(decoding: spelling.prefix(40), as: UTF8.self).printable
        guard isClosing else {
            if !Self.containers.contains(name), !Self.leaves.contains(name) {
                note("<\(name)> is not a tag of property lists", at: start)
            } else if let leaf = open.last, Self.leaves.contains(leaf.name) {
                note("<\(leaf.name)> is never closed", at: leaf.line)
            }
            if tag.dropLast().last != UInt8(ascii: "/") { open.append(Element(name: name, line: start)) }
            // The innermost container may hold one more element.
            guard open.count <= Limits.parameterDepth + 1 else { throw PropertyList.excess }
            return
        }
        guard let element = open.popLast() else { return note("</\(name)> closes nothing", at: start) }
        if element.name != name {
            note("</\(name)> stands where <\(element.name)> of line \(element.line) should be closed", at: start)
        } else if name == "key", !open.isEmpty {
            let key = String(decoding: text, as: UTF8.self).trimmed
            if let earlier = open[open.count - 1].keys.updateValue(element.line, forKey: key) {
                repeatedKeys.append(RepeatedKey(name: key, firstLine: earlier, line: element.line))
            }
        }
    }

    private mutating func note(_ complaint: String, at line: Int) {
        fault = fault ?? "at line \(line): \(complaint)"
    }

    @discardableResult
    private mutating func take(through end: String) -> ArraySlice<UInt8> {
        take((rest.firstRange(of: end.utf8)?.upperBound ?? rest.endIndex) - rest.startIndex)
    }

    @discardableResult
    private mutating func take(_ count: Int) -> ArraySlice<UInt8> {
        let taken = rest.prefix(count)
        rest = rest.dropFirst(count)
        line += taken.count { $0 == 0x0A }
        return taken
    }
}
