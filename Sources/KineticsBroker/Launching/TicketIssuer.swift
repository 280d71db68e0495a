import FoundationEssentials
import KineticsCrypto
import KineticsProtocol

/// Makes and checks launch tickets. It stores nothing: the key comes from the broker's own, so the next broker accepts
/// the same tickets, and a ticket names the registered program, so it is void once that has changed.
struct TicketIssuer {
    private let key: Secret

    init(brokerKey: KeyPair) throws {
        key = try brokerKey.privateKey.derive("AppKinetics launch ticket")
    }

    /// Nil unless the app has an executable.
    func ticket(for app: AppRegistration) throws -> LaunchTicket? {
        guard let path = app.program?.executable else { return nil }
        // What a broker of release 0.1.0 has registered has no program ID, so the path is covered too.
        let statement = [app.bundleID, app.programID?.bytes.hex ?? "", path].joined(separator: "\n")
        return LaunchTicket(bundleID: app.bundleID, proof: Data(try Digest.hmac(Array(statement.utf8), key: key)))
    }

    func accepts(_ proof: Data, for app: AppRegistration) -> Bool {
        guard let expected = try? ticket(for: app) else { return false }
        return Digest.areEqual(Array(expected.proof), Array(proof))
    }
}
