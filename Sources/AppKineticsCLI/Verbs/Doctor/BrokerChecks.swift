import AppKinetics
import KineticsCatalog
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// What the broker knows of apps, delegates and recovery.
struct BrokerChecks {
    private typealias Trouble = (level: Finding.Level, message: String, fix: String)

    private let status: BrokerStatus
    private let apps: [AppSummary]
    private let policy: PolicyReport
    private let unmatchedNames: [UnmatchedName]
    private let silentDelegate: SilentProcess?

    init(_ invocation: Invocation) async throws {
        status = try await invocation.ask(FetchStatus())
        apps = try await invocation.ask(ListApps())
        policy = try await invocation.ask(FetchPolicy())
        unmatchedNames = try await invocation.unmatchedNames(in: policy)
        silentDelegate = try await Self.findSilentDelegate(in: status, as: invocation.person)
    }

    /// Only a delegate that runs is pinged, so that `doctor` launches none.
    private static func findSilentDelegate(in status: BrokerStatus, as person: Person) async throws -> SilentProcess? {
        let isRunning = status.apps.contains { app in
            app.holdsGroupKey || (app.bundleID == status.delegates.first && !app.pids.isEmpty)
        }
        return isRunning ? try await person.findSilentDelegate() : nil
    }

    func all(sockets: [Finding]) -> [Finding] {
        let managed: [Trouble] =
            policy.managedProblem.map { [(.problem, $0, "sudoedit /etc/appkinetics/policy.json")] } ?? []
        return sockets
            + Finding.all(
                "executables", apps.flatMap(troubles),
                otherwise: apps.isEmpty ? "No apps are registered yet." : "Every app is installed and activated.")
            + Finding.all(
                "delegates", delegates, otherwise: "\(status.delegates.first ?? "Nobody") asks for the password.")
            + Finding.all(
                "recovery", recovery,
                otherwise: status.keyring?.hasPassword == true
                    ? "There is a recovery code." : "There is no password to forget.")
            + Finding.all("policy", managed + policyNames, otherwise: "The policy is sound.")
            + Finding.all("desktop", apps.compactMap(desktopTrouble), otherwise: "No desktop entry is out of date.")
    }

    /// Delegates are left out, since they have a check of their own.
    private var policyNames: [Trouble] {
        unmatchedNames.filter { $0.key != "authDelegates" }.map { name in
            let isManaged = policy.managedKeys.contains(name.key)
            let fix = isManaged ? "sudoedit /etc/appkinetics/policy.json" : "appkinetics policy set \(name.key) JSON"
            return (.warning, name.message, fix)
        }
    }

    private func desktopTrouble(of app: AppSummary) -> Trouble? {
        let bundleID = app.registration.bundleID
        guard let fault = try? DesktopEntry(bundleID: bundleID).fault(for: app.registration) else { return nil }
        let option = DesktopEntry.types(of: app.registration).isEmpty ? " --remove" : ""
        return (
            .warning, "The desktop entry of \(bundleID) \(fault).", "appkinetics app desktop-entry \(bundleID)\(option)"
        )
    }

    private func troubles(of app: AppSummary) -> [Trouble] {
        let (bundleID, program) = (app.registration.bundleID, app.registration.program)
        let registering =
            "appkinetics app register --bundle-id \(bundleID) \(program?.executable == nil ? "-- HANDLER" : "--exec PATH")"
        var folder: String?
        if case .script(_, let path) = program, !Files.exists(path) { folder = path }
        let candidates: [(Bool, Trouble)] = [
            (
                !app.isInstalled,
                (
                    .problem,
                    "The program of \(bundleID), \((program?.path ?? "").quoted), is missing or not executable.",
                    registering
                )
            ),
            (folder != nil, (.problem, "The folder of \(bundleID), \((folder ?? "").quoted), is gone.", registering)),
            (
                app.user == nil,
                (
                    .warning, "\(bundleID) is not activated.",
                    "appkinetics access-key issue \(bundleID) --user EMAIL | appkinetics activate --as \(bundleID) --user EMAIL"
                )
            ),
            (
                !app.isEntitled,
                (
                    .warning, "\(bundleID) is not entitled.",
                    "appkinetics entitlement grant \(app.registration.entitlement)"
                )
            ),
            (
                app.isLockedOut,
                (
                    .warning, "\(bundleID) is locked remotely.",
                    "appkinetics app unlock-key \(bundleID) | appkinetics recover --as \(bundleID)"
                )
            ),
        ]
        return candidates.filter(\.0).map(\.1)
    }

    private var delegates: [Trouble] {
        let absent = (policy.settings["authDelegates"]?.array ?? []).compactMap(\.string).filter {
            !status.delegates.contains($0)
        }
        guard !status.delegates.isEmpty else {
            return [
                (.problem, "No authentication delegate is available.", "appkinetics policy set selfAuthFallback true")
            ]
        }
        let remaining = status.delegates.filter {
            policy.settings["authDelegates"]?.array?.contains(.string($0)) == true
        }
        let silent: [Trouble] = silentDelegate.map { [(.problem, $0.cause, $0.fix)] } ?? []
        return silent
            + absent.map {
                (
                    .warning, "The delegate \($0) is not available.",
                    "appkinetics policy set authDelegates \(Value.strings(remaining).description.shellWord)"
                )
            }
    }

    private var recovery: [Trouble] {
        if status.lockedOut { return [(.problem, "There have been too many wrong passwords.", "appkinetics recover")] }
        guard let keyring = status.keyring else {
            return apps.contains { $0.user != nil }
                ? [
                    (
                        .problem, "The keyring is missing or damaged. Put it back from a copy, or start afresh.",
                        "appkinetics reset"
                    )
                ] : []
        }
        return keyring.hasPassword && !keyring.hasRecoveryCode
            ? [
                (
                    .warning, "There is no recovery code, so a forgotten password would lose all data.",
                    "appkinetics recovery-code create"
                )
            ] : []
    }
}
