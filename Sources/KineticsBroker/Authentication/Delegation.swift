import FoundationEssentials
import KineticsModel
import KineticsWire

/// Who holds the group key, and so whether the home is locked.
final class Delegation {
    private unowned let broker: Broker

    init(broker: Broker) { self.broker = broker }

    /// The apps that may act as delegate, best first.
    var candidates: [String] { [Product.agentID] }

    var keyHolder: Connection? {
        candidates.lazy.flatMap(broker.clients.connections).first(where: \.presence.holdsGroupKey)
    }

    var isLocked: Bool { keyHolder == nil }

    func isDelegate(_ connection: Connection) -> Bool {
        connection.endpoint != nil && connection.identity?.role != .activation
            && connection.bundleID.map(candidates.contains) == true
    }
}

extension Operations {
    func addDelegateOperations() {
        answer(FetchKeyring.self, for: .delegate) { _, _, broker in
            KeyringOffer(
                keyring: try broker.keyrings.load().map { Data(try $0.stored()) },
                requiresPassword: !broker.configuration.isDevelopment)
        }
        perform(StoreKeyring.self, for: .delegate) { request, connection, broker in
            try broker.keyrings.store(Array(request.keyring))
            broker.audit.record(.keyringChanged, app: connection.bundleID, "")
        }
    }
}
