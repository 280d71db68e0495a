import KineticsModel

/// One version of something that the user may be entitled to: an app, a server, or a feature.
package struct Entitlement: Codable, Hashable, Sendable, CustomStringConvertible {
    package let id: String
    package let version: Version

    package init(id: String, version: Version) {
        self.id = id
        self.version = version
    }

    package var description: String { "\(id)@\(version)" }

    /// The entitlement of an app that has no manifest.
    package static func standard(for bundleID: String) -> Entitlement {
        Entitlement(id: String(bundleID.lowercased().map { $0 == "_" ? "-" : $0 }), version: .initial)
    }

    /// An entitlement ID is a host name as RFC 1123 defines it, in lower case.
    package static func checkID(_ text: String) throws {
        let isWellFormed = text.fields(separatedBy: ".", keepingEmpty: true).allSatisfy { label in
            (1...63).contains(label.utf8.count) && label.first != "-" && label.last != "-"
                && label.allSatisfy { $0.isASCII && ($0.isLowercase || $0.isNumber || $0 == "-") }
        }
        guard !isWellFormed || text.utf8.count > Identifier.maximumLength else { return }
        let isPlaceholder =
            !text.contains(where: \.isLowercase) && text.contains(where: \.isUppercase) && !text.contains(".")
        throw AppKineticsError(
            .invalidArgument,
            "\(text.quoted) is \(isPlaceholder ? "a placeholder, " : "")not an entitlement ID. Use lower-case letters, digits and hyphens with dots between the parts, as in com.example.notes."
        )
    }

    package static func version(_ text: String) throws -> Version {
        guard let version = try? Version(text),
            text.fields(separatedBy: ".").allSatisfy({ $0 == "0" || ($0.count <= 3 && $0.first != "0") })
        else {
            throw AppKineticsError(
                .invalidArgument,
                "\(text.quoted) is not an entitlement version. Use one to four numbers below 1000, with no leading zeros, as in 1.0.0.0."
            )
        }
        return version
    }
}
