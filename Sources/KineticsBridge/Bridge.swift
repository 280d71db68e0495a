import AppKinetics
import KineticsCatalog
import KineticsSystem

/// An app as a set of named operations on values, for programs in other languages. It adds no rule of its own, and only
/// translates for the library. docs/reference/workers.md describes each operation.
package final class Bridge: Sendable {
    /// The rest of an operation whose arguments have been read.
    package typealias Work = @Sendable () async throws -> Value

    package let app: Application
    package let handles: Handles
    package let contents: ContentReader
    private let operations: [String: Operation]
    /// Whether any program of the user's may be the client, so that data leakage policy treats it as the command line.
    private let isOutsider: Bool
    /// The operations that the audit log has been told of. Once is enough for each client.
    private let noted: Guarded<Set<String>> = Guarded([])

    /// `extra` has the operations that differ from one kind of client to another. Without `opensPaths`, the client
    /// cannot have this process open an ordinary file.
    package init(for app: Application, isOutsider: Bool, opensPaths: Bool = true, adding extra: [Operation]) {
        self.app = app
        self.isOutsider = isOutsider
        handles = Handles()
        contents = ContentReader(handles, app.files, isOutsider: isOutsider, opensPaths: opensPaths)
        operations = Dictionary(uniqueKeysWithValues: (Operation.common + extra).map { ($0.name, $0) })
    }

    package func has(_ name: String) -> Bool { operations[name] != nil }

    /// Whether the operation's result is the contents of a file or a database.
    func readsFile(_ name: String) -> Bool { [.outward, .both].contains(operations[name]?.flow) }

    /// Reads an operation's arguments at once, so that handles and items count in the order in which they were given.
    package func prepare(_ name: String, arguments: Value, onProgress: @escaping @Sendable (CallProgress) -> Void)
        throws
        -> Work
    {
        guard let operation = operations[name] else {
            let hint = name.nearest(among: operations.keys.sorted()).map { " Did you mean \($0.quoted)?" } ?? ""
            throw AppKineticsError(.methodNotFound, "There is no operation \(name.quoted).\(hint)")
        }
        if isOutsider, operation.flow == .outward || operation.flow == .both { try app.files.checkMayExport() }
        if isOutsider, operation.flow == .inward || operation.flow == .both { try app.files.checkMayImport() }
        let fields = try Fields(arguments == .null ? [:] : arguments, at: "params", known: operation.keys)
        if isOutsider, let use = operation.use, noted.withLock({ $0.insert(name).inserted }) {
            app.noteFileUse(use, by: name)
        }
        return try operation.prepare(Operation.Input(fields: fields, bridge: self, onProgress: onProgress))
    }
}
