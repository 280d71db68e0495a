import AppKinetics
import KineticsCatalog
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// What the broker knows of apps, delegates and recovery.
struct BrokerChecks {
    private typealias Trouble = Finding.Trouble

    private let status: BrokerStatus
    private let apps: [AppSummary]
    private let policy: PolicyReport
    private let unmatchedNames: [UnmatchedName]
    private let silentDelegate: SilentProcess?
    private let dropIns: [DropInTrouble]

    init(_ invocation: Invocation) async throws {
        status = try await invocation.ask(FetchStatus())
        // A broker that is too old to report prompts reads no app files either.
        dropIns = status.prompts == nil ? [] : try await invocation.ask(CheckDropIns())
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
            policy.managedProblem.map { [.problem($0, fix: "sudoedit /etc/appkinetics/policy.json")] } ?? []
        return sockets
            + Finding.all(
                "executables", apps.flatMap(troubles),
                otherwise: apps.isEmpty ? "No apps are registered yet." : "Every app is ready for use.")
            + Finding.all(
                "delegates", delegates, otherwise: "\(status.delegates.first ?? "Nobody") asks for the password.")
            + Finding.all(
                "recovery", recovery,
                otherwise: status.keyring?.hasPassword == true
                    ? "There is a recovery code." : "There is no password to forget.")
            + Finding.all("waiting", waiting, otherwise: "No prompt is waiting for an answer.")
            + Finding.all("appFiles", dropIns.map(Self.trouble), otherwise: "No installed app file has a fault.")
            + Finding.all("policy", managed + policyNames, otherwise: "The policy is sound.")
            + Finding.all("desktop", apps.compactMap(desktopTrouble), otherwise: "No desktop entry is out of date.")
    }

    private var waiting: [Trouble] {
        (status.prompts ?? []).map { prompt in
            let fix =
                prompt.shownBy.isEmpty
                ? "appkinetics unlock" : "Answer it there. To find its terminal, run: ps \(prompt.shownBy[0])"
            return .warning("\(prompt.summary) It asks: \(prompt.question)", fix: fix)
        }
    }

    private static func trouble(with dropIn: DropInTrouble) -> Trouble {
        Trouble(level: dropIn.isFault ? .problem : .warning, message: dropIn.message, fix: dropIn.fix)
    }

    /// Delegates are left out, since they have a check of their own.
    private var policyNames: [Trouble] {
        unmatchedNames.filter { $0.key != "authDelegates" }.map { name in
            let isManaged = policy.managedKeys.contains(name.key)
            let fix = isManaged ? "sudoedit /etc/appkinetics/policy.json" : "appkinetics policy set \(name.key) JSON"
            return .warning(name.message, fix: fix)
        }
    }

    private func desktopTrouble(of app: AppSummary) -> Trouble? {
        let bundleID = app.registration.bundleID
        guard let fault = try? DesktopEntry(bundleID: bundleID).fault(for: app.registration) else { return nil }
        let option = DesktopEntry.types(of: app.registration).isEmpty ? " --remove" : ""
        return .warning(
            "The desktop entry of \(bundleID) \(fault).", fix: "appkinetics app desktop-entry \(bundleID)\(option)")
    }

    private func troubles(of app: AppSummary) -> [Trouble] {
        let bundleID = app.registration.bundleID
        let program = app.registration.program
        let option = program?.executable == nil ? "-- HANDLER" : "--exec PATH"
        let registering = "appkinetics app register --bundle-id \(bundleID) \(option)"
        var troubles: [Trouble] = []
        if !app.isInstalled {
            let message = "The program of \(bundleID), \((program?.path ?? "").quoted), is missing or not executable."
            troubles.append(.problem(message, fix: registering))
        }
        if case .script(_, let folder) = program, !Files.exists(folder) {
            troubles.append(.problem("The folder of \(bundleID), \(folder.quoted), is gone.", fix: registering))
        }
        if app.user == nil, app.awaitsApproval != true {
            let byKey =
                "appkinetics access-key issue \(bundleID) --user EMAIL | appkinetics activate --as \(bundleID) --user EMAIL"
            let fix = BuiltInApp(bundleID: bundleID) == nil ? byKey : "appkinetics app add --bundle-id \(bundleID)"
            troubles.append(.warning("\(bundleID) is not activated.", fix: fix))
        }
        if let cause = app.causeOfViolation {
            troubles.append(.warning("\(bundleID) is blocked. \(cause)", fix: "appkinetics app show \(bundleID)"))
        }
        if !app.isEntitled {
            let fix = "appkinetics entitlement grant \(app.registration.entitlement)"
            troubles.append(.warning("\(bundleID) is not entitled.", fix: fix))
        }
        if app.isLockedOut {
            let fix = "appkinetics app unlock-key \(bundleID) | appkinetics recover --as \(bundleID)"
            troubles.append(.warning("\(bundleID) is locked remotely.", fix: fix))
        }
        return troubles
    }

    private var delegates: [Trouble] {
        guard !status.delegates.isEmpty else {
            let fix = "appkinetics policy set selfAuthFallback true"
            return [.problem("No authentication delegate is available.", fix: fix)]
        }
        var troubles: [Trouble] = []
        if let silentDelegate { troubles.append(.problem(silentDelegate.cause, fix: silentDelegate.fix)) }
        let listed = (policy.settings["authDelegates"]?.array ?? []).compactMap(\.string)
        let remaining = Value.strings(status.delegates.filter(listed.contains))
        let fix = "appkinetics policy set authDelegates \(remaining.description.shellWord)"
        for name in listed where !status.delegates.contains(name) {
            troubles.append(.warning("The delegate \(name) is not available.", fix: fix))
        }
        return troubles
    }

    private var recovery: [Trouble] {
        if status.lockedOut {
            return [.problem("There have been too many wrong passwords.", fix: "appkinetics recover")]
        }
        guard let keyring = status.keyring else {
            guard apps.contains(where: { $0.user != nil }) else { return [] }
            let message = "The keyring is missing or damaged. Put it back from a copy, or start afresh."
            return [.problem(message, fix: "appkinetics reset")]
        }
        guard keyring.hasPassword, !keyring.hasRecoveryCode else { return [] }
        let message = "There is no recovery code, so a forgotten password would lose all data."
        return [.warning(message, fix: "appkinetics recovery-code create")]
    }
}
