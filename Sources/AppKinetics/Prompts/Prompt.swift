/// A question that the authentication delegate has for the person.
package struct Prompt: Codable, Sendable {
    package enum Kind: String, Codable, Sendable { case password, newPassword }

    package static let cancellation: AppKineticsError = AppKineticsError(.promptCancelled, "The prompt was cancelled.")

    package let kind: Kind
    package let message: String
    /// What was wrong with the last answer.
    package var problem: String?

    /// All of it on one line that is safe to show.
    var line: String { [problem, message].compactMap { $0?.printable }.joined(separator: " ") }
}
