import KineticsContainer
import KineticsCrypto
import KineticsProtocol
import KineticsSystem

/// Keeps a container's second slot in step with the broker's key, while policy allows Background Authorize.
struct BackgroundSlot: Sendable {
    let container: Container
    let key: ContainerKey
    let broker: BrokerClient

    /// Sets the slot up now if it is wanted, and again whenever it comes to be wanted.
    func maintain() async {
        let isWanted = broker.connection.withLock { connection in
            var wasWanted = connection.appState?.wantsBackgroundSlot == true
            connection.subscribe { change in
                guard case .appState(let state) = change else { return }
                if state.wantsBackgroundSlot, !wasWanted { Task(executorPreference: broker.loop) { await refresh() } }
                wasWanted = state.wantsBackgroundSlot
            }
            return wasWanted
        }
        if isWanted { await refresh() }
    }

    /// The app works without it, so a failure is only logged.
    private func refresh() async {
        do {
            let backgroundKey = Secret(try await broker.request(IssueBackgroundKey()))
            try await Workers.run { _ in try container.addBackgroundSlot(for: key, under: backgroundKey) }
        } catch {
            Log.note("Background Authorize could not be set up: \(error)")
        }
    }
}
