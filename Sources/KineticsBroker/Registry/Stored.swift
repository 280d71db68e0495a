import KineticsContainer
import KineticsSQLite

/// One of the registry's settings, kept in memory too. Use it under the loop's lock.
final class Stored<Content: Codable> {
    private(set) var value: Content
    private let name: String
    private let registry: Registry

    init(_ name: String, in registry: Registry, default initial: Content) throws {
        (self.name, self.registry) = (name, registry)
        value = try registry.setting(name) ?? initial
    }

    /// If `change` or the write throws, nothing has changed. What `alongside` writes is in the same transaction.
    func update(_ change: (inout Content) throws -> Void, alongside: () throws -> Void = {}) throws {
        var changed = value
        try change(&changed)
        try registry.withDatabase { database in
            try database.transaction {
                try database.setSetting(name, changed)
                try alongside()
            }
        }
        value = changed
    }
}
