import KineticsSystem

/// What policy demands of the password.
package struct PasswordRules: Codable, Hashable, Sendable {
    package var minimumLength: Int
    package var requiresDigit: Bool
    package var requiresMixedCase: Bool
    package var requiresSymbol: Bool

    package init(minimumLength: Int, requiresDigit: Bool, requiresMixedCase: Bool, requiresSymbol: Bool) {
        self.minimumLength = minimumLength
        self.requiresDigit = requiresDigit
        self.requiresMixedCase = requiresMixedCase
        self.requiresSymbol = requiresSymbol
    }

    /// A sentence that gives every rule, or nil where the password keeps them. It does not say which were broken,
    /// since that would tell something of the password.
    package func complaint(about typed: String) -> String? {
        // A character's kind is that of its first scalar, which depends on how its accents are encoded.
        let password = typed.composed
        let rules: [(applies: Bool, isKept: Bool, wording: String)] = [
            (true, password.count >= minimumLength, "at least \(minimumLength) characters"),
            (requiresDigit, password.contains(where: \.isNumber), "a digit"),
            (
                requiresMixedCase, password.contains(where: \.isUppercase) && password.contains(where: \.isLowercase),
                "both upper and lower case"
            ),
            (
                requiresSymbol, password.contains { !$0.isLetter && !$0.isNumber },
                "a character that is neither letter nor digit"
            ),
        ].filter(\.0)
        return rules.allSatisfy(\.isKept)
            ? nil : "The password must have \(rules.map(\.wording).joined(separator: ", "))."
    }
}
