import KineticsCrypto
import KineticsProtocol
import KineticsSystem

/// The built-in authentication delegate. It has no container, and the admin socket vouches for it.
package final class Agent: Sendable {
    private let session: Session

    package init(home: Home) async throws { session = try await Session.forAgent(of: home, isResident: true) }

    /// Returns when no broker has come back for so long that the group key should not be kept any more.
    package func waitUntilDone() async throws {
        let done = Promise<Void>()
        let abandonment = Alarm(on: session.loop) { done.succeed(()) }
        session.loop.withLock {
            session.observers.append { [session] in
                if let reason = session.endReason { done.fail(reason) }
                if session.outage == nil {
                    abandonment.cancel()
                } else {
                    abandonment.set(noLaterThan: .now + Limits.person)
                }
            }
        }
        defer { close() }
        try await done.value
    }

    package func close() {
        session.loop.withLock { session.end(because: AppKineticsError(.cancelled, "The agent has stopped.")) }
    }
}

extension Session {
    static func forAgent(of home: Home, isResident: Bool) async throws -> Session {
        var authorizer = Authorizer(bundleID: Product.agentID, home: home)
        authorizer.viaAdminSocket = true
        authorizer.isResident = isResident
        let session = try await authorizer.begin().session
        try await session.prove(Credential(role: .agent, key: KeyPair()))
        return session
    }
}
