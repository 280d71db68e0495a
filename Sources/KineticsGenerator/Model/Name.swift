import KineticsModel

/// Any text as words of letters and digits, from which each language makes an identifier in its own style.
struct Name {
    /// Names are built from those of enclosing types, so without a limit the code could grow faster than its source.
    private static let mostScalars: Int = 255
    private static let mostInheritedScalars: Int = 80

    /// At least one, and none is empty. Text that has no lower-case letter is put into lower case.
    let words: [String]

    init(_ text: String) {
        let head = String(text.unicodeScalars.prefix(Self.mostScalars))
        var words = Self.words(in: head)
        if words.isEmpty {
            // A sign such as "+" is called by its name in Unicode.
            words = head.unicodeScalars.prefix(3).flatMap { Self.words(in: $0.properties.name ?? "") }
        }
        self.words = words.isEmpty ? ["unnamed"] : words
    }

    private init(words: [String]) { self.words = words }

    /// The first words alone, for a name that is made from a sentence.
    func prefix(_ count: Int) -> Name { Name(words: Array(words.prefix(count))) }

    /// The name of a part of what this names.
    func appending(_ part: Name) -> Name {
        var inherited = words[...]
        var length = words.reduce(0) { $0 + $1.unicodeScalars.count }
        while length > Self.mostInheritedScalars {
            length -= inherited.removeFirst().unicodeScalars.count
        }
        return Name(words: inherited + part.words)
    }

    private static func words(in text: String) -> [String] {
        let hasLowercase = text.unicodeScalars.contains { $0.properties.isLowercase }
        let scalars = Array((hasLowercase ? text : text.lowercased()).unicodeScalars)
        return scalars.split { !belongsInWord($0) }.flatMap(splitAtCapitals)
    }

    private static func belongsInWord(_ scalar: Unicode.Scalar) -> Bool {
        let properties = scalar.properties
        return properties.isXIDContinue && !properties.isDefaultIgnorableCodePoint
            && properties.generalCategory != .connectorPunctuation
    }

    /// Cuts "readURLList" into "read", "URL" and "List".
    private static func splitAtCapitals(_ run: ArraySlice<Unicode.Scalar>) -> [String] {
        var words = [""]
        for index in run.indices {
            if index > run.startIndex, run[index].properties.isUppercase {
                let followsCapital = run[index - 1].properties.isUppercase
                let precedesLowercase = index + 1 < run.endIndex && run[index + 1].properties.isLowercase
                if !followsCapital || precedesLowercase { words.append("") }
            }
            words[words.count - 1].unicodeScalars.append(run[index])
        }
        return words
    }
}
