import KineticsModel
import KineticsProtocol

/// The requests that policy wants in the audit log.
package struct AuditedCalls: Sendable {
    let scopes: [AccessRules.Scope]

    /// A text stands for a scope with only that service.
    init(_ policy: Fields) throws {
        scopes = try (policy.array("auditCalls") ?? []).enumerated().map { index, entry in
            let object: Value = entry.string == nil ? entry : ["service": entry]
            return try AccessRules.Scope(Fields(object, at: "auditCalls[\(index)]", known: AccessRules.Scope.keys))
        }
    }

    package var isEmpty: Bool { scopes.isEmpty }

    package func includes(_ route: Route, to provider: String) -> Bool {
        scopes.contains { $0.covers(route, of: provider) }
    }

    /// Whether any request for these services could be included.
    package func concerns(_ services: [ServiceKey], of provider: String) -> Bool {
        scopes.contains { scope in services.contains { scope.covers(service: $0.id, of: provider) } }
    }
}
