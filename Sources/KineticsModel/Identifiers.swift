/// The syntax of the names that apps, services and methods go by.
package enum Identifier {
    /// A name fits one length byte on the wire, and one file name on disk.
    package static let maximumLength: Int = 255

    package static func checkBundleID(_ text: String) throws {
        try check(text, as: "bundle ID", example: "com.example.notes")
    }

    package static func checkServiceID(_ text: String) throws {
        try check(text, as: "service ID", example: "com.example.greetings")
    }

    package static func checkTopic(_ text: String) throws {
        try check(text, as: "topic", example: "com.example.notes.changed")
    }

    package static func checkMethod(_ text: String) throws {
        guard (1...maximumLength).contains(text.utf8.count), !text.unicodeScalars.contains(where: \.isControl) else {
            throw AppKineticsError(
                .invalidArgument, "\(text.quoted) is not a method name. Use 1 to 255 bytes of printable text.")
        }
    }

    /// A user's email address, as it is stored.
    package static func normalized(user: String) throws -> String {
        let address = user.trimmed.lowercased()
        let parts = address.fields(separatedBy: "@", keepingEmpty: true)
        guard parts.count == 2, !parts.contains(""), address.utf8.count <= 254,
            !address.unicodeScalars.contains(where: { $0.isControl || $0 == " " })
        else {
            throw AppKineticsError(.invalidArgument, "The user must be an email address, such as user@example.com.")
        }
        return address
    }

    private static func check(_ text: String, as kind: String, example: String) throws {
        let labels = text.fields(separatedBy: ".", keepingEmpty: true)
        let isWellFormed = labels.allSatisfy { label in
            !label.isEmpty && label.allSatisfy { $0.isASCII && ($0.isLetter || $0.isNumber || $0 == "-" || $0 == "_") }
        }
        guard isWellFormed, text.utf8.count <= maximumLength, !text.hasPrefix("-") else {
            throw AppKineticsError(
                .invalidArgument,
                "\(text.quoted) is not a \(kind). Use up to 255 letters, digits, hyphens and underscores "
                    + "with dots between the parts, as in \(example).")
        }
    }
}

/// A version of one to four numbers. It keeps its spelling, but trailing zeros do not count: 1.0 equals 1.0.0.0.
package struct Version: Hashable, Comparable, Sendable, Codable, CustomStringConvertible {
    package static let initial: Version = Version(description: "1.0.0.0", numbers: [1, 0, 0, 0])

    package let description: String
    private let numbers: [UInt32]

    package static func == (left: Version, right: Version) -> Bool { left.numbers == right.numbers }
    package static func < (left: Version, right: Version) -> Bool {
        left.numbers.lexicographicallyPrecedes(right.numbers)
    }
    package func hash(into hasher: inout Hasher) { hasher.combine(numbers) }
    package func encode(to encoder: any Encoder) throws { try description.encode(to: encoder) }
}

extension Version {
    package init(_ text: String) throws {
        let parts = text.fields(separatedBy: ".", keepingEmpty: true)
        let numbers = parts.compactMap { $0.utf8.count <= 9 && $0.allSatisfy(\.isNumber) ? UInt32($0) : nil }
        guard numbers.count == parts.count, (1...4).contains(parts.count) else {
            throw AppKineticsError(
                .invalidArgument, "\(text.quoted) is not a version. Use one to four numbers, as in 1.0.0.0.")
        }
        self.init(description: text, numbers: numbers + Array(repeating: 0, count: 4 - numbers.count))
    }

    package init(from decoder: any Decoder) throws { try self.init(String(from: decoder)) }
}

/// One version of one service.
package struct ServiceKey: Hashable, Sendable, Codable, CustomStringConvertible {
    package let id: String
    package let version: Version

    package init(id: String, version: Version) throws {
        try Identifier.checkServiceID(id)
        self.id = id
        self.version = version
    }

    /// Reads `SERVICE@VERSION`.
    package init(from decoder: any Decoder) throws {
        self = try ServiceRequirement(String(from: decoder)).key(or: .initial)
    }

    package func encode(to encoder: any Encoder) throws { try description.encode(to: encoder) }

    package var description: String { "\(id)@\(version)" }

    /// The error for asking `app`, which offers only `offered`, for this service.
    package func notFound(in app: String, among offered: some Collection<ServiceKey>) -> AppKineticsError {
        // The lists are cut short, because the error must fit one frame.
        let mostNamed = 20
        let versions = offered.filter { $0.id == id }.map(\.version).sorted().suffix(mostNamed).map(\.description)
        guard versions.isEmpty else {
            return AppKineticsError(
                .serviceVersionNotFound,
                "\(app) does not provide version \(version) of \(id). Ask for \(versions.joined(separator: " or ")).")
        }
        let ids = Set(offered.map(\.id)).sorted()
        let rest = ids.count > mostNamed ? ["and \(ids.count - mostNamed) more"] : []
        let names = ids.isEmpty ? "none" : (ids.prefix(mostNamed) + rest).joined(separator: ", ")
        return AppKineticsError(.serviceNotFound, "\(app) does not provide the service \(id). It provides: \(names).")
    }
}

/// `SERVICE` or `SERVICE@VERSION`, as people write it.
package struct ServiceRequirement: Hashable, Sendable {
    package let id: String
    package let version: Version?

    package init(_ text: String) throws {
        let parts = text.trimmed.fields(separatedBy: "@", keepingEmpty: true)
        try Identifier.checkServiceID(parts[0])
        id = parts[0]
        version = parts.count > 1 ? try Version(parts.dropFirst().joined(separator: "@")) : nil
    }

    package func key(or fallback: @autoclosure () -> Version) throws -> ServiceKey {
        try ServiceKey(id: id, version: version ?? fallback())
    }

    /// The IDs of those that name no version. Nil where all do.
    package static func unversioned(among texts: [String]) throws -> [String]? {
        let ids = try texts.map(ServiceRequirement.init).filter { $0.version == nil }.map(\.id)
        return ids.isEmpty ? nil : Set(ids).sorted()
    }

    package func isMet(by key: ServiceKey) -> Bool { key.id == id && (version == nil || key.version == version) }
}
