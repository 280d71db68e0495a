import KineticsCatalog
import KineticsModel
import KineticsProtocol

/// What `app show` says that a sandboxed app may reach, besides its container and the system's folders.
struct Reach {
    private var reads: [String] = []
    private var writes: [String] = []
    private let calls: [String]
    /// Why its sandbox could not be made as it stands.
    private var problem: String?

    /// Nil for an app without a sandbox.
    init?(of app: AppRegistration, _ invocation: Invocation) async {
        guard app.sandbox != nil else { return nil }
        let consents = ((try? await invocation.ask(ListConsents())) ?? []).filter { $0.caller == app.bundleID }
        calls = ((app.uses ?? []) + consents.map(\.service)).withoutRepeats()
        do {
            guard let view = try await invocation.sandboxView(of: app) else { return nil }
            reads = [view.codePlace].compactMap { $0 } + view.readable.map(\.destination)
            writes = view.writable.map(\.destination)
            if let code = AppCode(of: app) { _ = try await invocation.bubblewrap(for: app, running: code) }
        } catch {
            problem = AppKineticsError(wrapping: error).message.firstLine
        }
    }

    var rows: [[String]] {
        let paths =
            problem.map { [["Cannot run:", $0]] } ?? [["May read:", reads.cell], ["May write:", writes.cell]]
        return paths + [["May call:", calls.cell]]
    }

    var json: Value {
        ["reads": .strings(reads), "writes": .strings(writes), "calls": .strings(calls), "problem": .optional(problem)]
    }
}
