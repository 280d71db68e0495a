/// Puts a question to the person, and returns the answer, or nil if they cancel.
///
/// The task is cancelled when the question is withdrawn. For a confirmation, any text means yes.
public typealias Prompter = @Sendable (Prompt) async throws -> String?

/// A question that the authentication delegate has for the person.
public struct Prompt: Codable, Sendable {
    /// What is asked for. Later releases add more kinds; treat one that you do not know as ``password``.
    public struct Kind: RawRepresentable, Codable, Hashable, Sendable {
        /// The password.
        public static let password: Kind = Kind(rawValue: "password")
        /// A new password. Have it typed twice.
        public static let newPassword: Kind = Kind(rawValue: "newPassword")
        /// Yes or no, where policy requires no password.
        public static let confirmation: Kind = Kind(rawValue: "confirmation")

        public let rawValue: String

        public init(rawValue: String) { self.rawValue = rawValue }
    }

    package static let cancellation: AppKineticsError = AppKineticsError(.promptCancelled, "The prompt was cancelled.")

    /// What is asked for.
    public let kind: Kind
    /// The question, which names the app that it is asked for. Show it as plain text. It may have several lines.
    public let message: String
    /// What was wrong with the last answer.
    public internal(set) var problem: String?

    /// The lines of the message, each safe to show. There is at least one.
    var lines: [String] { message.fields(separatedBy: "\n", keepingEmpty: true).map(\.printable) }

    /// All of it on one line.
    var line: String { ([problem?.printable] + lines.map(\.trimmed)).compactMap { $0 }.joined(separator: " ") }

    /// All of it for a terminal. The problem may be with another process's answer, so no line is left out.
    var text: String {
        lines.count == 1 ? line : ([problem?.printable] + lines).compactMap { $0 }.joined(separator: "\n")
    }
}
