import KineticsCatalog
import KineticsModel
import KineticsProtocol
import KineticsSandbox
import KineticsSystem

extension Invocation {
    /// Whether a sandboxed app has started this command.
    static let isInSandbox: Bool = ProcessID.ownExecutable.map(Path.parent) == Layout.commandFolder

    /// A sandbox lacks the admin socket and the broker's files, which would look like a broken home.
    func checkMayAdminister() throws {
        guard Self.isInSandbox else { return }
        throw AppKineticsError(
            .notAllowed,
            "This command runs in a sandbox, where it can only act for the sandbox's own app, with --as.\nRun it outside."
        )
    }

    /// What the app's sandbox shows now, or nil if it has none.
    func sandboxView(of app: AppRegistration) async throws -> SandboxView? {
        guard let sandbox = app.sandbox else { return nil }
        return try SandboxView(sandbox, running: AppCode(of: app), guarding: GuardedPlaces(of: await servedHome()))
    }

    /// The means to run `code` in the app's sandbox, or nil if it has none. Links may have changed since the app was
    /// registered, so all is checked again.
    func bubblewrap(for app: AppRegistration, running code: AppCode) async throws -> Bubblewrap? {
        guard let sandbox = app.sandbox else { return nil }
        let home = try await servedHome()
        let view = try SandboxView(sandbox, running: code, guarding: GuardedPlaces(of: home))
        if !view.writable.isEmpty {
            let others = try await ask(ListApps()).filter { $0.awaitsApproval != true }
            try WritableFolders.check(app, running: code, among: others.map(\.registration), guarding: view.places)
        }
        if let obstacle = Self.obstacle(to: code, in: view) { throw AppKineticsError(.launchFailed, obstacle) }
        return try Bubblewrap(showing: view, in: home)
    }

    /// The broker ends only what it knows of when a sandbox is narrowed, so call this once it can know of this one.
    func checkSandbox(of bundleID: String, isStill sandbox: Sandbox?) async throws {
        guard try await app(bundleID).registration.sandbox != sandbox else { return }
        throw AppKineticsError(.notAllowed, "The sandbox of \(bundleID) has just been changed. Run this again.")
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
        do {
            _ = try Bubblewrap.locate()
        } catch {
            return missing + [AppKineticsError(wrapping: error).message]
        }
        return missing + [AppCode(of: app).flatMap { Self.obstacle(to: $0, in: view) }].compactMap { $0 }
    }

    private static func obstacle(to code: AppCode, in view: SandboxView) -> String? {
        guard let program = code.starters.map(\.destination).first(where: { !view.shows($0) && Files.exists($0) })
        else {
            return nil
        }
        let folder = Path.parent(of: program)
        let installation = Path.name(of: folder) == "bin" ? Path.parent(of: folder) : folder
        let options = (view.allowances.map(\.description) + ["read=\(installation)"]).map { "--allow \($0.shellWord)" }
        return
            "The sandbox does not show the interpreter \(program.quoted).\nUse one in /usr/bin, or register the app with: \(options.joined(separator: " "))"
    }
}
