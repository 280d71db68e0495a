/// Hands out identifiers that differ from each other, and from those that a language or its generated code needs.
struct NameScope {
    private let reserved: Set<String>
    private var taken: Set<String> = []
    /// Counting goes on where it stopped, so that many equal names take no longer than many different ones.
    private var lastNumbers: [String: Int] = [:]

    init(reserved: Set<String>) { self.reserved = reserved }

    /// A reserved name gets an underscore, and one that is taken also gets a number.
    mutating func claim(_ wanted: String) -> String {
        var name = reserved.contains(wanted) ? wanted + "_" : wanted
        while !taken.insert(name).inserted {
            let number = lastNumbers[wanted, default: 1] + 1
            lastNumbers[wanted] = number
            name = "\(wanted)_\(number)"
        }
        return name
    }

    /// Claims an identifier for each name. One that needed no conversion goes first, and so keeps its spelling.
    mutating func claim(_ wanted: [String], for originals: [String]) -> [String] {
        var names = wanted
        let unchanged = wanted.indices.filter { wanted[$0] == originals[$0] }
        let converted = wanted.indices.filter { wanted[$0] != originals[$0] }
        for index in unchanged + converted {
            names[index] = claim(wanted[index])
        }
        return names
    }
}
