import KineticsProtocol

extension Application {
    /// Tells the audit log that something other than the app's own program uses its files.
    ///
    /// Files go on working while the broker is away, so it is `close` that waits for the entry.
    package func noteFileUse(_ kind: NoteFileUse.Kind, by operation: String) {
        guard session.broker.features?.contains(.control) == true else { return }
        beginWork()
        Task(executorPreference: session.loop) { [self] in
            defer { endWork() }
            try await session.broker.request(NoteFileUse(kind, by: operation))
        }
    }
}
