import KineticsModel

/// Reads one object of a document that a person wrote. Every complaint names the field.
package struct Fields {
    package let path: String
    package let entries: [String: Value]

    /// With `known`, any other key is refused, since a misspelt one would silently do nothing.
    package init(_ value: Value, at path: String = "", known: [String]? = nil) throws {
        guard let entries = value.dictionary else {
            throw Self.problem(path, "must be an object, but is \(value.typeName).")
        }
        self.path = path
        if let known, entries.keys.allSatisfy(known.contains) {
            self.entries = entries
            return
        }
        // Spaces around a key are always a typing mistake, so they are ignored.
        self.entries = try Dictionary(entries.map { ($0.key.trimmed, $0.value) }) { _, _ in
            throw Self.problem(path, "has one key twice, but for spaces.")
        }
        guard let known, let stray = self.entries.keys.sorted().first(where: { !known.contains($0) }) else { return }
        let hint =
            stray.nearest(among: known).map { "Did you mean \($0.quoted)?" } ?? "Use: \(known.joined(separator: ", "))."
        throw problem(stray, "is not known. \(hint)")
    }

    package subscript(key: String) -> Value? { entries[key].flatMap { $0 == .null ? nil : $0 } }

    package func path(to key: String) -> String { path.isEmpty ? key : "\(path).\(key)" }

    package func problem(_ key: String, _ complaint: String) -> AppKineticsError {
        Self.problem(path(to: key), complaint)
    }

    package static func problem(_ path: String, _ complaint: String) -> AppKineticsError {
        AppKineticsError(.invalidArgument, "\(path.isEmpty ? "The document" : "The field \(path.quoted)") \(complaint)")
    }

    package func optional<Content>(_ key: String, _ wanted: String, _ extract: (Value) -> Content?) throws -> Content? {
        guard let value = self[key] else { return nil }
        guard let content = extract(value) else {
            throw problem(
                key,
                "must be \(wanted), but is \(value.array == nil && value.dictionary == nil ? String(value.description.prefix(80)) : value.typeName)."
            )
        }
        return content
    }

    package func string(_ key: String) throws -> String? { try optional(key, "a string", \.string) }
    package func bool(_ key: String) throws -> Bool? { try optional(key, "true or false", \.bool) }
    package func array(_ key: String) throws -> [Value]? { try optional(key, "an array", \.array) }

    package func count(_ key: String, in range: ClosedRange<Int> = 0...Int(Int32.max)) throws -> Int? {
        try optional(key, "a whole number from \(range.lowerBound) to \(range.upperBound)") { value in
            (value.integer.map(Int.init) ?? value.double.flatMap(Int.init(exactly:))).flatMap {
                range.contains($0) ? $0 : nil
            }
        }
    }

    package func strings(_ key: String) throws -> [String]? {
        try optional(key, "an array of strings") { value in
            value.array.flatMap { $0.allSatisfy { $0.string != nil } ? $0.compactMap(\.string) : nil }
        }
    }

    package func objects(_ key: String, known: [String]?) throws -> [Fields] {
        try (array(key) ?? []).enumerated().map { try Fields($1, at: "\(path(to: key))[\($0)]", known: known) }
    }

    package func requiredString(_ key: String) throws -> String {
        guard let text = try string(key)?.trimmed, !text.isEmpty else { throw problem(key, "is missing.") }
        return text
    }

    /// Runs a check of the field's content, and puts the field's name before its complaint.
    package func checking<Result>(_ key: String, _ check: () throws -> Result) throws -> Result {
        do {
            return try check()
        } catch let error as AppKineticsError {
            throw problem(key, "is not valid: \(error.message)")
        }
    }
}
