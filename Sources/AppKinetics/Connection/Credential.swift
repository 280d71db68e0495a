import FoundationEssentials
import KineticsCrypto
import KineticsProtocol

/// The key by which a session proves itself to the broker.
struct Credential: Sendable {
    let role: KeyRole
    let key: KeyPair
    /// Nil until activation has pinned it.
    var brokerKey: Data?
    var proof: ActivationProof?

    func prove(as introduction: Introduction, on link: BrokerLink) async throws {
        let bringsKey = role == .activation || role == .agent
        let hello = introduction.hello(role: role, publicKey: bringsKey ? Data(key.publicKey) : nil)
        let greeting =
            if role == .channel || link.isAdministrator {
                try await link.greet(hello)
            } else {
                try await Secrecy.showingExecutable { try await link.greet(hello) }
            }
        try await link.prove(key, to: brokerKey ?? greeting.welcome.brokerKey, prologue: greeting.prologue)
    }
}
