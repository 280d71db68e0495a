import KineticsChannel
import KineticsProtocol
import KineticsSystem

/// How a task on any thread asks the broker for something on an app's behalf, and reads how the app stands.
package struct BrokerClient: Sendable {
    let connection: LoopBound<BrokerConnection>

    package var loop: EventLoop { connection.loop }
    var appState: AppState? { connection.withLock { $0.appState } }
    var endReason: AppKineticsError? { connection.withLock { $0.endReason } }
    /// What the broker has offered. It is nil for one of version 1.
    package var features: [Feature]? { connection.withLock { $0.brokerFeatures } }

    /// Throws unless the broker has offered the feature.
    func require(_ feature: Feature) throws {
        guard features?.contains(feature) == true else { throw feature.missingInBroker }
    }

    /// The handler runs under the loop's lock. See `BrokerConnection.subscribe`.
    @discardableResult
    func subscribe(_ handler: @escaping (SessionChange) -> Void) -> (any Cancellable)? {
        connection.withLock { $0.subscribe(handler) }
    }

    /// Proves a key, in place of any earlier one. Open channels go on.
    func prove(_ credential: Credential) async throws {
        connection.withLock { $0.use(credential) }
        _ = try await attachedLink()
    }

    /// Asks the broker, again after a reconnection if need be, so the request must be safe to repeat.
    @discardableResult
    package func request<Request: ControlRequest>(_ request: Request) async throws -> Request.Answer {
        while true {
            let link = try await attachedLink()
            do {
                return try await link.request(request)
            } catch {
                let wasLinkLost = connection.withLock { $0.link !== link }
                if !wasLinkLost || Task.isCancelled { throw error }
            }
        }
    }

    /// Returns once a broker knows of the change. `change` runs under the loop's lock.
    package func announce(_ change: (inout Presence) -> Void) async throws {
        var link: BrokerLink?
        let answer = try connection.withLock { connection in
            if let reason = connection.endReason { throw reason }
            var presence = connection.presence
            change(&presence)
            link = connection.link
            return try connection.beginAnnouncing(presence)
        }
        if let link, let answer, (try? await link.waitWithDeadline(for: answer)) != nil { return }
        // Without a link, or if it has just broken, the next `Attach` says the same.
        _ = try await attachedLink()
    }

    private func attachedLink() async throws -> BrokerLink {
        try await connection.withLock { $0.whenAttached() }.value
    }
}
