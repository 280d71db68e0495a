import KineticsCrypto
import KineticsSystem
import KineticsWire

/// What the user does with the delegate on no app's behalf. Such a process has the agent's standing with the broker,
/// but does not serve.
package struct Person {
    private let home: Home

    package init(home: Home) { self.home = home }

    package func unlock() async throws { try await withDelegate { try await $0.unlock() } }

    private func withDelegate<Result>(_ body: (DelegateClient) async throws -> Result) async throws -> Result {
        let session = try await Session.forAgent(of: home, isResident: false)
        defer { session.loop.withLock { session.end(because: AppKineticsError(wrapping: CancellationError())) } }
        return try await body(DelegateClient(session: session))
    }
}
