import KineticsModel
import KineticsProtocol

/// Service definitions, discovery and the home's policy.
struct CatalogOperations {
    let registry: Registry
    let definitions: Definitions
    let offers: Offers
    let policies: PolicyKeeper
    let audit: any Auditing

    func add(to operations: Operations) {
        operations.lookUp(FetchDefinitions.self, for: .attachedOrAdministrator) { _, _ in definitions.documents }
        operations.lookUp(Discover.self, for: .attachedOrAdministrator, discover)
        operations.performInTurn(AddDefinition.self, for: .administrator) { request, _ in
            let key = try await definitions.add(request.document)
            audit.record(.serviceChanged, app: nil, "Added a definition of \(key).")
        }
        operations.performInTurn(RemoveDefinition.self, for: .administrator) { request, _ in
            try await definitions.remove(request.service)
            audit.record(.serviceChanged, app: nil, "Removed the definition of \(request.service).")
        }
        operations.performInTurn(SetDefaultProvider.self, for: .administrator) { request, _ in
            try await offers.setDefault(request.bundleID, for: request.service)
            let provider = request.bundleID ?? "nobody"
            audit.record(.serviceChanged, app: nil, "The default provider of \(request.service) is \(provider).")
        }
        operations.lookUp(FetchPolicy.self, for: .administrator) { _, _ in policies.report }
        operations.performInTurn(ChangePolicy.self, for: .administrator) { request, _ in
            try await policies.change(request)
            let keys = request.settings.keys.sorted().joined(separator: ", ")
            audit.record(.policyChanged, app: nil, request.replacesAll ? "Replaced." : "Set \(keys).")
        }
    }

    private func discover(_ request: Discover, for connection: Connection) async throws -> Discovery {
        var user: String?
        if connection.identity != nil { user = try registry.apps.app(connection.openApp()).requireActivation().user }
        return try await offers.discover(request.service.map(ServiceRequirement.init), for: user)
    }
}
