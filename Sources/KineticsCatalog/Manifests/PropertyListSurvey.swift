import KineticsModel

/// Finds, with expat, what Foundation's parser of XML property lists leaves out. That parser recurses without a
/// limit, keeps the last of two equal keys in silence, and counts lines wrongly on Linux.
///
/// Foundation still decides what is accepted, because like Xcode it takes some lists that are not well-formed XML,
/// such as one with "--" in a comment. Repeated keys go unnoticed in those.
struct PropertyListSurvey {
    struct RepeatedKey {
        let name: String
        let firstLine: Int
        let line: Int
    }

    private static let containers: [String] = ["plist", "dict", "array"]
    private static let leaves: [String] = ["key", "string", "integer", "real", "date", "data", "true", "false"]
    /// Where expat gives up, the depth is unknown. The number of containers bounds it, and this many fit on the stack.
    private static let mostUncheckedContainers: Int = 2_000

    private(set) var repeatedKeys: [RepeatedKey] = []
    /// The error for the first thing that is out of place, to be thrown if Foundation refuses the list.
    private(set) var fault: AppKineticsError?
    private let xml: [UInt8]

    /// Throws if the list may be too deep to hand to Foundation.
    init(_ xml: [UInt8]) throws {
        self.xml = xml
        // Foundation ends a DOCTYPE at its first ">", and would take the rest of it for the list.
        switch try XMLElement.read(xml, requiresPlainDoctype: true) {
        case .read(let root):
            inspect(root)
            // What expat took for a comment or for text, Foundation might take for tags.
            if hasTooManyContainers(besides: Self.countContainers(in: root)) { throw PropertyList.excess }
        case .refused(let refusal):
            if let unclosed = refusal.unclosed {
                note(
                    "<\(unclosed.name.printable)> is never closed (noticed at line \(refusal.line))", at: unclosed.line)
            } else {
                note("\(refusal.cause). \(Self.advice(for: refusal.kind))", at: refusal.line)
            }
            if refusal.kind == .intricateDoctype || hasTooManyContainers(besides: 0), let fault {
                throw refusal.kind == .tooDeep ? PropertyList.excess : fault
            }
        }
    }

    private static func advice(for kind: XMLElement.Fault.Kind) -> String {
        switch kind {
        case .malformed, .tooDeep: "Check its tags, and write & and < in text as &amp; and &lt;"
        case .hyphensInComment: "Take the -- out of the comment"
        case .intricateDoctype: "Remove the DOCTYPE, which is not needed"
        }
    }

    private static func countContainers(in element: XMLElement) -> Int {
        element.children.reduce(containers.contains(element.name) ? 1 : 0) { $0 + countContainers(in: $1) }
    }

    /// `checked` is the number of containers whose depth expat has seen.
    private func hasTooManyContainers(besides checked: Int) -> Bool {
        var count = 0
        for index in xml.indices where xml[index] == UInt8(ascii: "<") {
            let name = xml[(index + 1)...]
            if Self.containers.contains(where: { name.starts(with: $0.utf8) }) { count += 1 }
            if count - checked > Self.mostUncheckedContainers { return true }
        }
        return false
    }

    private mutating func inspect(_ element: XMLElement) {
        guard Self.containers.contains(element.name) else {
            if !Self.leaves.contains(element.name) {
                note("<\(element.name.printable)> is not a tag of property lists", at: element.line)
            } else if let child = element.children.first {
                note("<\(element.name)> cannot hold a tag", at: child.line)
            }
            return
        }
        if let line = element.textLine { note("there is text outside any value", at: line) }
        var keyLines: [String: Int] = [:]
        for child in element.children {
            if child.name == "key", let earlier = keyLines.updateValue(child.line, forKey: child.text) {
                repeatedKeys.append(RepeatedKey(name: child.text, firstLine: earlier, line: child.line))
            }
            inspect(child)
        }
    }

    /// Keeps only the first fault. A line that starts with "#" has a more telling cause than expat can give.
    private mutating func note(_ complaint: String, at line: Int) {
        guard fault == nil else { return }
        let lines = xml.split(separator: UInt8(ascii: "\n"), maxSplits: line, omittingEmptySubsequences: false)
        let text = lines.dropFirst(line - 1).first ?? []
        let word = String(decoding: text.drop { $0 <= 0x20 }.prefix { $0 > 0x20 }, as: UTF8.self)
        let cause =
            word.hasPrefix("#")
            ? "\(word.quoted) is for Xcode's preprocessor. Use the Info.plist of the built app" : complaint
        fault = AppKineticsError(.invalidArgument, "Not a well-formed property list at line \(line): \(cause).")
    }
}
