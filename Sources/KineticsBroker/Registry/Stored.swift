import KineticsSQLite

/// One of the registry's settings, kept in memory too.
final class Stored<Content: Codable & Sendable> {
    private(set) var value: Content
    private let name: String
    private let database: Database

    init(_ name: String, in database: Database, default initial: Content) throws {
        self.name = name
        self.database = database
        value = try database.load { try $0.setting(name) } ?? initial
    }

    /// If the write fails, nothing has changed. Call it within a turn to change the home.
    func set(_ changed: Content, usingReserve: Bool = false) async throws {
        try await database.write(usingReserve: usingReserve) { [name] in try $0.setSetting(name, changed) }
        value = changed
    }

    /// For a broker that does not serve yet, and so may wait for the disk.
    func setAndWait(_ changed: Content) throws {
        try database.useAndWait { try $0.setSetting(name, changed) }
        value = changed
    }
}
