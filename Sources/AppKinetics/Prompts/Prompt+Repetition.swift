extension Prompt {
    /// What the person typed when asked once.
    struct Entry {
        let text: String
        /// Whether the program that asked has had it typed twice by itself.
        var wasRepeated: Bool = false
    }

    static let repetition: Prompt = Prompt(kind: .password, message: "Type it again:")

    /// Asks through `enter`, and for a new password until it has been typed twice alike. Nil where the person cancels.
    func answer(by enter: (Prompt) async throws -> Entry?) async throws -> String? {
        var question = self
        while let entry = try await enter(question) {
            guard kind == .newPassword, !entry.wasRepeated else { return entry.text }
            guard let repeated = try await enter(Self.repetition) else { return nil }
            // Strings are equal however their accents are encoded, and so are passwords.
            if repeated.text == entry.text { return entry.text }
            question.problem = "The two did not match."
        }
        return nil
    }
}
