import KineticsCatalog
import KineticsModel
import KineticsProtocol
import KineticsSandbox
import KineticsSystem

extension Invocation {
    /// What the app's sandbox shows now, or nil if it has none. `code` takes the place of its registered command.
    func sandboxView(of app: AppRegistration, running code: AppCode? = nil) async throws -> SandboxView? {
        guard let sandbox = app.sandbox else { return nil }
        let places = try GuardedPlaces(of: await servedHome())
        return try SandboxView(sandbox, running: code ?? AppCode(of: app), guarding: places)
    }

    /// The means to run `code` in the app's sandbox, or nil if it has none. Links may have changed since the app was
    /// registered, so all is checked again.
    func bubblewrap(for app: AppRegistration, running code: AppCode) async throws -> Bubblewrap? {
        guard let view = try await sandboxView(of: app, running: code) else { return nil }
        if !view.readable.isEmpty || !view.writable.isEmpty {
            let others = try await ask(ListApps()).filter { $0.awaitsApproval != true }
            try WritableFolders.check(app, among: others.map(\.registration))
        }
        if let obstacle = Self.obstacle(to: code, in: view) { throw AppKineticsError(.launchFailed, obstacle) }
        return try Bubblewrap(showing: view, in: home)
    }

    /// Runs `body`. If that fails in a process that the broker has launched, the callers who wait are told why.
    func reportingLaunchFailure<Result>(of bundleID: String, _ body: () async throws -> Result) async throws -> Result {
        do {
            return try await body()
        } catch {
            if LaunchEnvironment.has(LaunchEnvironment.revision, for: bundleID), !Task.isCancelled {
                _ = try? await ask(
                    ReportLaunchFailure(bundleID: bundleID, cause: AppKineticsError(wrapping: error).message))
            }
            throw error
        }
    }

    /// What will not work in the app's sandbox as it stands.
    func sandboxWarnings(for app: AppRegistration) async throws -> [String] {
        guard let view = try await sandboxView(of: app) else { return [] }
        let missing = (view.readable + view.writable).filter { !Files.exists($0.destination) }.map {
            "\($0.given.quoted) is not there, so the sandbox of \(app.bundleID) lacks it until it is."
        }
        return missing + [AppCode(of: app).flatMap { Self.obstacle(to: $0, in: view) }].compactMap { $0 }
    }

    private static func obstacle(to code: AppCode, in view: SandboxView) -> String? {
        let program = code.program.destination
        guard !view.shows(program) else { return nil }
        let folder = Path.parent(of: program)
        let installation = Path.name(of: folder) == "bin" ? Path.parent(of: folder) : folder
        return
            "The sandbox does not show the interpreter \(program.quoted).\nName the system's by its full path, or add: --allow read=\(installation.shellWord)"
    }
}
