import KineticsProtocol
import KineticsSystem

extension Session {
    func close(gracePeriod: Duration) async {
        loop.withLock { retire() }
        try? await waitForProvider(atMost: gracePeriod)
        loop.withLock { end(because: AppKineticsError(.cancelled, "\(bundleID) has been closed.")) }
        // Cancelled handlers get a moment to clean up.
        try? await waitForProvider(atMost: .seconds(2))
    }

    /// Tells the broker, and then the consumers, to take their requests elsewhere. Call it under the loop's lock.
    func retire() {
        presence = Presence()
        link?.notify(Announce(presence: presence))
        provider.retire()
    }

    func waitForProvider(atMost limit: Duration?) async throws {
        let settled = Promise<Void>()
        loop.withLock {
            let earlier = provider.onProgress
            provider.onProgress = { [unowned provider = provider as Provider] in
                earlier?()
                if provider.isSettled { settled.succeed(()) }
            }
            provider.onProgress?()
        }
        try await loop.withTimeout(limit) { try await settled.value }
    }
}
