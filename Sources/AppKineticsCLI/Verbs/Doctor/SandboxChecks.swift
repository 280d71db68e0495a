import KineticsCatalog
import KineticsModel
import KineticsProtocol
import KineticsSandbox

/// Whether sandboxes work on this machine, and whether each app's could be made.
struct SandboxChecks {
    private typealias Trouble = Finding.Trouble

    let invocation: Invocation

    func all() async -> [Finding] {
        let apps = ((try? await invocation.ask(ListApps())) ?? []).filter { $0.awaitsApproval != true }.map(
            \.registration)
        let sandboxed = apps.filter { $0.sandbox != nil }
        var troubles: [Trouble] = []
        do {
            let home = try invocation.home
            let view = try SandboxView(Sandbox(allowing: []), running: nil, guarding: GuardedPlaces(of: home))
            try await Bubblewrap(showing: view, in: home).checkWorks(on: invocation.loop)
            for app in sandboxed { troubles += await self.troubles(of: app) }
        } catch {
            let effect =
                sandboxed.isEmpty ? "No app needs one yet." : "So these cannot run: \(sandboxed.map(\.bundleID).cell)."
            troubles.append(Self.trouble(error, adding: effect, level: sandboxed.isEmpty ? .warning : .problem))
        }
        return Finding.all("sandbox", troubles, otherwise: "Sandboxes work on this machine.")
    }

    private func troubles(of app: AppRegistration) async -> [Trouble] {
        guard let code = AppCode(of: app) else { return [] }
        do {
            try await invocation.bubblewrap(for: app, running: code)?.checkWorks(on: invocation.loop)
            var troubles: [Trouble] = try await invocation.sandboxWarnings(for: app).map {
                .warning($0, fix: "appkinetics app show \(app.bundleID)")
            }
            if app.sandbox?.allowances.contains(.network) == true, !AbstractSockets.canBeShutOut {
                let message =
                    "\(app.bundleID) is allowed the network, and on this kernel that opens abstract sockets too."
                troubles.append(.warning(message, fix: "Use Linux 6.12 or later, with Landlock."))
            }
            return troubles
        } catch {
            return [Self.trouble(error, adding: "So \(app.bundleID) cannot run.", level: .problem)]
        }
    }

    /// An error's first line is its cause, and the rest its fix.
    private static func trouble(_ error: any Error, adding effect: String, level: Finding.Level) -> Trouble {
        let lines = AppKineticsError(wrapping: error).message.fields(separatedBy: "\n")
        let fix = lines.count > 1 ? lines.dropFirst().joined(separator: " ") : "appkinetics app list"
        let command = fix.hasSuffix(Bubblewrap.installation) ? Bubblewrap.installation : fix
        return Trouble(level: level, message: "\(lines.first ?? "") \(effect)", fix: command)
    }
}
