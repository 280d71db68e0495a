import KineticsContainer
import KineticsModel
import KineticsProtocol
import KineticsSystem

/// What each `MaintenanceJob` does. Every step may have been done before.
struct MaintenanceSteps {
    let home: Home
    let volatileFolder: String
    let disk: Disk
    /// The turns to change the home, one of which the caller holds.
    let turns: Turns
    let registry: Registry
    let appPolicies: AppPolicies
    let offers: Offers
    let lock: LockKeeper
    let clients: Clients
    let audit: any Auditing

    /// It throws where the job has to be run again. Files that resist a wipe do not hold the job up: the app has lost
    /// its standing all the same, and that error is returned.
    func run(_ job: MaintenanceJob) async throws -> (any Error)? {
        if case .withdraw(let id, let bundleIDs) = job {
            // This comes first, or they would be cut off with a reason that says nothing of their data.
            for bundleID in bundleIDs {
                clients.disconnect(bundleID, because: Self.reason(for: bundleID, wipedBy: job))
            }
            try await registry.withdraw(id, version: nil)
            audit.record(.entitlementChanged, app: nil, "Withdrew \(id).")
        }
        var leftovers: [any Error] = []
        for bundleID in job.wipedApps {
            if let leftover = try await wipe(bundleID, for: job) { leftovers.append(leftover) }
        }
        switch job {
        case .reset(let folder): try await reset(into: "\(home.data)/\(folder)")
        case .remove(let bundleID, _): try await remove(bundleID)
        case .wipe, .withdraw: break
        }
        try await registry.lookForUnregisteredContainers()
        return leftovers.first
    }

    func checkIsReachable(_ bundleID: String) async throws {
        let wipe = containerWipe(of: bundleID)
        try await disk.run { try wipe.checkIsReachable() }
    }

    private func containerWipe(of bundleID: String) -> ContainerWipe {
        let isTrusted = registry.apps[bundleID]?.registration.isConfined == false
        return ContainerWipe(Container(bundleID: bundleID, in: home), followingLinks: isTrusted)
    }

    private static func reason(for bundleID: String, wipedBy job: MaintenanceJob) -> AppKineticsError {
        if case .withdraw = job {
            return AppKineticsError(.denied, "The entitlement to \(bundleID) has been withdrawn, and its data wiped.")
        }
        return AppKineticsError(.wiped, "\(bundleID) has been wiped. Activate it again to use it.")
    }

    private func wipe(_ bundleID: String, for job: MaintenanceJob) async throws -> (any Error)? {
        // After a crash, the broker may start before the container's disk is mounted.
        try await checkIsReachable(bundleID)
        // No process of the app is connected after this, and none can come in with the old keys.
        clients.disconnect(bundleID, because: Self.reason(for: bundleID, wipedBy: job))
        registry.forgetActivation(of: bundleID)
        let wipe = containerWipe(of: bundleID)
        let logs = [AppLog(of: bundleID, in: volatileFolder).folder, "\(volatileFolder)/logs/\(bundleID)"]
        var leftover: (any Error)?
        do {
            // There may be any number of files, and other apps' changes must not wait for them.
            try await turns.stepAside {
                try await disk.delete { [volatileFolder] in
                    RunningSandbox.endAll(of: bundleID, in: volatileFolder)
                    try wipe.run()
                    // What the app printed may be as confidential as what it stored.
                    for log in logs { try Files.remove(log) }
                }
            }
        } catch {
            leftover = error
        }
        try await registry.deactivate([bundleID])
        audit.record(.wiped, app: bundleID, "")
        return leftover
    }

    private func remove(_ bundleID: String) async throws {
        // Another app may be given this bundle ID, and must not get what the person let others send to this one.
        for caller in registry.apps.all
        where caller.consents?.entries.contains(where: { $0.provider == bundleID }) == true {
            try await registry.changeStanding(of: caller.bundleID, usingReserve: true) { standing in
                standing.consents?.remove { $0.provider == bundleID }
            }
        }
        try await registry.remove(bundleID)
        try await endSandboxes(of: [bundleID])
        try await appPolicies.set(nil, for: bundleID)
        try await offers.forgetDefaults(of: bundleID)
        audit.record(.removed, app: bundleID, "")
    }

    /// A sandbox keeps its hold on a container, wherever that is moved and whoever gets it next.
    private func endSandboxes(of bundleIDs: [String]) async throws {
        try await disk.run { [volatileFolder] in
            for bundleID in bundleIDs { RunningSandbox.endAll(of: bundleID, in: volatileFolder) }
        }
    }

    private func reset(into folder: String) async throws {
        let bundleIDs = registry.apps.all.map(\.bundleID)
        // A command that is at a prompt must not carry what it knows of this keyring over to the next.
        let nothingDone = AppKineticsError(.wiped, "AppKinetics has been reset, so nothing was done.")
        clients.disconnect(Product.agentID, because: nothingDone) { !$0.presence.isResident }
        for bundleID in bundleIDs {
            let reason = AppKineticsError(.wiped, "AppKinetics has been reset. Activate \(bundleID) again to use it.")
            clients.disconnect(bundleID, because: reason)
        }
        // Before anything is written, so that no delegate goes on with the old group key, however far this gets.
        lock.lock("The home is being reset.")
        try await registry.deactivate(bundleIDs)
        try await endSandboxes(of: bundleIDs)
        try await disk.write { [home] in
            try Files.makeFolder(folder)
            try Home.moveContainers(from: home.containers, to: home.makeContainersFolder(in: folder))
            for keyring in home.keyrings { try FileTree.move(keyring, to: "\(folder)/\(Path.name(of: keyring))") }
        }
        try? await disk.run { [volatileFolder] in try Files.remove(AppLog.parent(in: volatileFolder)) }
        await lock.forgiveAttempts()
        audit.record(.reset, app: nil, "The old data is in \(folder.quoted).")
    }
}
