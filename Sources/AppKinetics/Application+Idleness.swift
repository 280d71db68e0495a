import KineticsChannel
import KineticsSystem

extension Application {
    /// Runs a process that the broker launched from the registration with this revision. It returns, with the app closed
    /// and no request lost, once it has had nothing to do for `limit`, or once the registration has changed.
    /// `finish` runs once it takes no more work.
    package func serveUntilIdle(
        for limit: Duration?, launchedAs revision: Int, start: () async throws -> Void, finish: () async -> Void = {}
    ) async throws {
        let retired = Promise<Void>()
        session.broker.connection.withLock { connection in
            let idleness = Idleness(limit: limit, connection: connection, provider: session.provider) { [session] in
                session.retire()
                retired.succeed(())
            }
            connection.subscribe { change in
                switch change {
                case .appState(let state) where state.registrationRevision == revision: idleness.check()
                // It retires at once, so that a call made straight after the change cannot reach the old handler.
                case .appState: idleness.retire()
                case .ended(let reason):
                    idleness.stopWatching()
                    retired.fail(reason)
                case .definitions, .missed, .outage: break
                }
            }
        }
        try await start()
        try await retired.value
        await finish()
        try await session.waitUntilSettled(atMost: nil)
        await close()
    }

    /// Counts `body` as a running handler, so that the process is not idle and `close` waits for it.
    package func whileBusy<Result>(_ body: () async throws -> Result) async rethrows -> Result {
        session.provider.withLock { $0.handlerStarted() }
        defer {
            session.provider.withLock { provider in
                provider.handlerReturned()
                provider.progress.report(())
            }
        }
        return try await body()
    }
}

/// Retires a provider that has had nothing to do for a while.
private final class Idleness {
    private let limit: Duration?
    private let connection: BrokerConnection
    private let provider: Provider
    private let onRetirement: () -> Void
    private var alarm: Alarm?

    init(
        limit: Duration?, connection: BrokerConnection, provider: LoopBound<Provider>,
        onRetirement: @escaping () -> Void
    ) {
        self.limit = limit
        self.connection = connection
        self.provider = provider.value
        self.onRetirement = onRetirement
        alarm = Alarm(on: provider.loop) { [unowned self] in check() }
    }

    func check() {
        // A delegate stays while it holds the group key. It loses that by a change of state, which checks again.
        guard let limit, connection.presence.groupKeyEpoch == nil else { return }
        let lastBusy = provider.runningHandlers > 0 ? Instant.now : provider.lastActivity
        if lastBusy + limit > .now {
            alarm?.set(at: lastBusy + limit)
        } else {
            retire()
        }
    }

    func retire() {
        stopWatching()
        onRetirement()
    }

    func stopWatching() { alarm?.cancel() }
}
