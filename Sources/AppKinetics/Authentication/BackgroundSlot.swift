import KineticsContainer
import KineticsCrypto
import KineticsProtocol
import KineticsSystem

/// Keeps a container's second slot in step with the broker's key, while policy allows Background Authorize.
struct BackgroundSlot: Sendable {
    let container: Container
    let key: ContainerKey
    let session: Session

    /// Sets the slot up now if it is wanted, and again whenever it comes to be wanted.
    func maintain() async {
        let isWanted = session.loop.withLock {
            var wasWanted = session.state?.wantsBackgroundSlot == true
            session.observers.append {
                let isWanted = session.state?.wantsBackgroundSlot == true
                if isWanted, !wasWanted { Task(executorPreference: session.loop) { await refresh() } }
                wasWanted = isWanted
            }
            return wasWanted
        }
        if isWanted { await refresh() }
    }

    /// The app works without it, so a failure is only logged.
    private func refresh() async {
        do {
            let backgroundKey = Secret(try await session.request(IssueBackgroundKey()))
            try await Workers.run { _ in try container.addBackgroundSlot(for: key, under: backgroundKey) }
        } catch {
            Log.note("Background Authorize could not be set up: \(error)")
        }
    }
}
