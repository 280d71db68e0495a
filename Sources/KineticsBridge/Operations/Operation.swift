import AppKinetics
import KineticsCatalog
import KineticsProtocol

/// One thing that a client can ask of its app.
package struct Operation: Sendable {
    /// Whether it moves stored data across the container's edge, which data leakage policy may forbid.
    package enum Flow { case none, inward, outward, both }

    package struct Input {
        package let fields: Fields
        package let bridge: Bridge
        let onProgress: @Sendable (CallProgress) -> Void

        package var app: Application { bridge.app }
        var handles: Handles { bridge.handles }
    }

    static let common: [Operation] = calling + topics + standing + files + drafts + databases

    let name: String
    /// The arguments that it takes. Any other is refused.
    let keys: [String]
    let flow: Flow
    /// What it does with the app's stored files, for the audit log.
    let use: NoteFileUse.Kind?
    /// It reads the arguments, and does at once whatever must keep its place among other operations.
    let prepare: @Sendable (Input) throws -> Bridge.Work

    package init(
        _ name: String, _ keys: [String] = [], flow: Flow = .none, use: NoteFileUse.Kind? = nil,
        prepare: @escaping @Sendable (Input) throws -> Bridge.Work
    ) {
        self.name = name
        self.keys = keys
        self.flow = flow
        self.use = use
        self.prepare = prepare
    }

    /// For work that has no result.
    package static func doing(_ body: @escaping @Sendable () async throws -> Void) -> Bridge.Work {
        {
            try await body()
            return .null
        }
    }
}
