import KineticsCatalog
import KineticsModel
import KineticsProtocol

extension Operations {
    func addCatalogOperations() {
        answer(FetchDefinitions.self, for: .attachedOrAdministrator) { _, _, broker in broker.catalog.addedDefinitions }
        answer(Discover.self, for: .attachedOrAdministrator) { request, connection, broker in
            let user =
                connection.identity == nil ? nil : try Directory(broker: broker).caller(connection).activation?.user
            // Nothing tells the broker that a program has been deleted, so this is when other apps hear of it.
            defer { if let user, broker.catalog.hasStaleOffers(for: user) { broker.stateChanged() } }
            return broker.catalog.discover(try request.service.map(ServiceRequirement.init), for: user)
        }
        change(AddDefinition.self, auditedAs: .serviceChanged) { request, broker in
            let key = try ServiceDefinition(request.document).key
            try broker.catalog.setDefinition(request.document, of: key)
            return "Added a definition of \(key)."
        }
        change(RemoveDefinition.self, auditedAs: .serviceChanged) { request, broker in
            try broker.catalog.setDefinition(nil, of: request.service)
            return "Removed the definition of \(request.service)."
        }
        change(SetDefaultProvider.self, auditedAs: .serviceChanged) { request, broker in
            try broker.catalog.setDefault(request.bundleID, for: request.service)
            return "The default provider of \(request.service) is \(request.bundleID ?? "nobody")."
        }
        answer(FetchPolicy.self, for: .administrator) { _, _, broker in broker.policies.report }
        change(ChangePolicy.self, auditedAs: .policyChanged) { request, broker in
            try broker.policies.change(request)
            return request.replacesAll ? "Replaced." : "Set \(request.settings.keys.sorted().joined(separator: ", "))."
        }
    }

    /// An administrator's change, which is audited with the line that `body` returns and applied to running apps.
    func change<Request: ControlRequest>(
        _ type: Request.Type, auditedAs event: AuditLog.Event, _ body: @escaping (Request, Broker) throws -> String
    ) {
        perform(type, for: .administrator) { request, _, broker in
            broker.audit.record(event, app: nil, try body(request, broker))
            broker.stateChanged()
        }
    }
}
