import Glibc
import KineticsChannel
import KineticsProtocol
import KineticsSystem

extension Application {
    /// Returns, with the app closed and no request lost, once `Retirement` has decided so and the work in hand is done.
    /// `finish` runs once it takes no more work.
    package func serveUntilRetired(
        from launch: LaunchedProgram?, idleLimit: Duration?, start: () async throws -> Void, finish: () async -> Void
    ) async throws {
        let retired = whenRetired(from: launch, idleLimit: idleLimit)
        try await start()
        try await retired.value
        await finish()
        try await session.waitUntilSettled(atMost: nil)
        await close()
    }

    /// The same for a program that has no code for it. Most end when their app is closed, and the others get SIGTERM.
    func exitWhenRetired(from launch: LaunchedProgram?) {
        let retired = whenRetired(from: launch, idleLimit: nil)
        Task(executorPreference: session.loop) { [self] in
            try await retired.value
            try await session.waitUntilSettled(atMost: nil)
            // Its readers may need the container for the events that they still have.
            let readings = session.mailboxes.withLock { $0.lastReadings }
            try? await session.loop.withTimeout(Limits.stopGrace) {
                for reading in readings { try await reading.value }
            }
            for (topic, count) in session.mailboxes.withLock({ $0.unclaimed }) {
                try? await leaveForNextProcess(missed: count, of: topic)
            }
            await close()
            try await session.loop.sleep(for: Limits.exitAfterClosing)
            kill(getpid(), SIGTERM)
        }
    }

    /// Counts `body` as a running handler, so that the process is not idle and `close` waits for it.
    package func whileBusy<Result>(_ body: () async throws -> Result) async rethrows -> Result {
        beginWork()
        defer { endWork() }
        return try await body()
    }

    func beginWork() { session.provider.withLock { $0.handlerStarted() } }

    func endWork() {
        session.provider.withLock { provider in
            provider.handlerReturned()
            provider.progress.report(())
        }
    }

    /// It fails if the session ends first.
    private func whenRetired(from launch: LaunchedProgram?, idleLimit: Duration?) -> Promise<Void> {
        let retired = Promise<Void>()
        session.broker.connection.withLock { connection in
            let retirement = Retirement(
                launch: launch, idleLimit: idleLimit, connection: connection, provider: session.provider
            ) { [session] in
                session.retire()
                retired.succeed(())
            }
            connection.subscribe { change in
                retirement.apply(change)
                if case .ended(let reason) = change { retired.fail(reason) }
            }
        }
        return retired
    }
}
