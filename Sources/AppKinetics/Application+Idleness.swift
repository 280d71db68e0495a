import KineticsSystem

extension Application {
    /// Runs a process that the broker launched from the registration with this revision. It returns, with the app closed
    /// and no request lost, once it has had nothing to do for `limit`, or once the registration has changed.
    package func serveUntilIdle(for limit: Duration?, launchedAs revision: Int, start: () async throws -> Void)
        async throws
    {
        let (session, retired) = (session, Promise<Void>())
        let idleness = Idleness(limit: limit, session: session) { retired.succeed(()) }
        session.loop.withLock {
            let observer = {
                if let reason = session.endReason { return retired.fail(reason) }
                // At once, so that a call made straight after the change cannot reach the old handler.
                session.state?.registrationRevision == revision ? idleness.check() : idleness.retire()
            }
            session.observers.append(observer)
            observer()
        }
        try await start()
        try await retired.value
        try await session.waitForProvider(atMost: nil)
        await close()
    }
}

/// Use it under the loop's lock.
private final class Idleness {
    private let limit: Duration?
    private let session: Session
    private let onRetirement: () -> Void
    private lazy var alarm: Alarm = Alarm(on: session.loop) { self.check() }

    init(limit: Duration?, session: Session, onRetirement: @escaping () -> Void) {
        (self.limit, self.session, self.onRetirement) = (limit, session, onRetirement)
    }

    func check() {
        // A delegate stays while it holds the group key. Losing it is a change of state, which checks again.
        guard let limit, session.presence.groupKeyEpoch == nil else { return }
        let due = (session.provider.runningHandlers > 0 ? .now : session.provider.lastActivity) + limit
        due > .now ? alarm.set(at: due) : retire()
    }

    func retire() {
        alarm.cancel()
        session.retire()
        onRetirement()
    }
}
