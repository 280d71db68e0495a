extension Application {
    /// Tells the broker which apps have filled their share of this process's handlers, for `appkinetics status`.
    package func announce(fullCallers: [String]) async throws {
        try await session.broker.announce { $0.fullCallers = fullCallers.isEmpty ? nil : fullCallers }
    }
}
