import KineticsContainer

/// One of the registry's settings, kept in memory too. Use it under the loop's lock.
final class Stored<Content: Codable> {
    private(set) var value: Content
    private let name: String
    private let registry: Registry

    init(_ name: String, in registry: Registry, default initial: Content) throws {
        (self.name, self.registry) = (name, registry)
        value = try registry.setting(name) ?? initial
    }

    /// If `change` or the write throws, nothing has changed.
    func update(_ change: (inout Content) throws -> Void) throws {
        var changed = value
        try change(&changed)
        try registry.withDatabase { try $0.setSetting(name, changed) }
        value = changed
    }
}
