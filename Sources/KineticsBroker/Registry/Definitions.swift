import KineticsCatalog
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// The service definitions that the user has added.
final class Definitions {
    let changes: Changes<Void> = Changes()
    /// Zero while there are none.
    private(set) var revision: Int
    private let stored: Stored<[Value]>
    private let disk: Disk

    init(database: Database) throws {
        stored = try Stored("definitions", in: database, default: [])
        disk = database.disk
        revision = Revision.of(values: stored.value)
    }

    var documents: [Value] { stored.value }

    /// Replaces any definition of the same service version, and returns which that is.
    func add(_ document: Value) async throws -> ServiceKey {
        let key = try await disk.run { try ServiceDefinition(document).key }
        try await replace(key, with: document)
        return key
    }

    /// Throws what adding them all would.
    func checkRoom(for added: [Value]) async throws {
        try await disk.run { [documents] in
            _ = try added.reduce(documents) { try Self.replacing(ServiceDefinition($1).key, in: $0, with: $1) }
        }
    }

    func remove(_ key: ServiceKey) async throws { try await replace(key, with: nil) }

    private func replace(_ key: ServiceKey, with document: Value?) async throws {
        // There may be megabytes of them, which is too much to parse on the loop.
        let changed = try await disk.run { [documents] in try Self.replacing(key, in: documents, with: document) }
        let changedRevision = try await disk.run { Revision.of(values: changed) }
        try await stored.set(changed)
        revision = changedRevision
        changes.report(())
    }

    private static func replacing(_ key: ServiceKey, in documents: [Value], with document: Value?) throws -> [Value] {
        var changed = documents.filter { ServiceDefinition(stored: $0)?.key != key }
        if let document {
            changed.append(document)
        } else if changed.count == documents.count {
            throw AppKineticsError(
                .serviceNotFound,
                "No definition of \(key) has been added, and a built-in one cannot be removed. See them with: appkinetics service list"
            )
        }
        // Every app fetches them all.
        guard try [UInt8](cbor: changed).count <= Limits.documentBytes else {
            throw AppKineticsError(
                .limitExceeded,
                "The added definitions would be over \(Limits.documentBytes >> 20) MiB together. Remove some with: appkinetics service remove"
            )
        }
        return changed
    }
}
