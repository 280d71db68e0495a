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
        session.broker.subscribe { change in
            switch change {
            case .outage: abandonment.set(noLaterThan: .now + Limits.person)
            case .appState: abandonment.cancel()
            case .ended(let reason):
                abandonment.cancel()
                done.fail(reason)
            case .definitions, .missed: break
            }
        }
        defer { close() }
        try await done.value
    }

    package func close() {
        session.end(because: AppKineticsError(.cancelled, "The agent has stopped."))
    }
}

extension Session {
    static func forAgent(of home: Home, isResident: Bool, prompter: WaitingPrompter = WaitingPrompter()) async throws
        -> Session
    {
        var authorizer = Authorizer(bundleID: Product.agentID, home: home)
        authorizer.viaAdminSocket = true
        authorizer.isResident = isResident
        authorizer.prompter = prompter
        let session = try await authorizer.begin().session
        try await session.broker.prove(Credential(role: .agent, key: KeyPair()))
        return session
    }
}
