import KineticsModel

/// URL schemes keep their spelling, and match without regard to case.
package enum URLScheme {
    /// Every Dynamics app declares these, so nobody owns them.
    package static func isShared(_ scheme: String) -> Bool {
        let lower = scheme.lowercased()
        return lower == "com.good.gd.discovery" || lower.hasPrefix("com.good.gd.discovery.")
    }

    /// Checks schemes as people write them, and drops blanks and repeats.
    package static func list(_ texts: [String]) throws -> [String] {
        try texts.map(bare).filter { !$0.isEmpty }.withoutRepeats { $0.lowercased() }.map { scheme in
            guard isWellFormed(scheme) else {
                throw AppKineticsError(
                    .invalidArgument,
                    "\(scheme.quoted) is not a URL scheme. Start with a letter, and use only letters, digits, \"+\", \"-\" and \".\"."
                )
            }
            return scheme
        }
    }

    package static func of(url: String) throws -> String {
        let parts = url.fields(separatedBy: ":", keepingEmpty: true)
        guard parts.count > 1, isWellFormed(parts[0]) else {
            // The rest of a URL may be confidential, so it is not quoted.
            throw AppKineticsError(
                .invalidArgument, "The URL does not start with a scheme. Write it as in notes://plans/today.")
        }
        return parts[0]
    }

    /// The scheme without the ":" or "://" that people tend to add.
    package static func bare(_ text: String) -> String {
        let scheme = text.trimmed
        guard let ending = ["://", ":"].first(where: scheme.hasSuffix) else { return scheme }
        return String(scheme.dropLast(ending.count))
    }

    /// It follows RFC 3986 but allows the underscore too, since schemes are made from bundle IDs.
    private static func isWellFormed(_ scheme: String) -> Bool {
        scheme.first?.isLetter == true && scheme.utf8.count <= Identifier.maximumLength
            && scheme.allSatisfy { $0.isASCII && ($0.isLetter || $0.isNumber || "+-._".contains($0)) }
    }
}
